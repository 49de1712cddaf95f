import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target', '.servers', '.likestream'] },
  js.configs.recommended,
  { files: ['ingest/web/**'], languageOptions: { globals: globals.browser } },
  { files: ['ingest/web/buttons.js'], languageOptions: { sourceType: 'script' } },
  { files: ['tests/**'], languageOptions: { globals: globals.node } },
];
