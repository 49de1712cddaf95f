//! Black-box tests: the real program, on real Redis and real MySQL. Run them with `ops/test`.

mod harness;

mod bad_input;
mod caching;
mod consumers;
mod model;
mod starting;
mod writes;
