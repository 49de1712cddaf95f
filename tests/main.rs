//! Black-box tests: the real program, on real Redis and real MySQL. Run them with `ops/test`.

mod harness;

mod access;
mod backpressure;
mod bad_input;
mod bench;
mod buttons;
mod caching;
mod changes;
mod chaos;
mod cluster;
mod consumers;
mod cut_over;
mod documents;
mod durability;
mod failover;
mod import_files;
mod importing;
mod limits;
mod model;
mod monitoring;
mod operating;
mod outages;
mod pages;
mod partitions;
mod peeks;
mod purges;
mod rate_limit;
mod reads;
mod recovery;
mod releases;
mod security;
mod settings;
mod starting;
mod tokens;
mod writes;
