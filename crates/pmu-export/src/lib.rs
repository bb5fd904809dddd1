#![doc = include_str!("../README.md")]

mod error;
mod exporter;
mod exposition;
mod leaders;
mod server;
mod service;
mod table;
mod tally;
mod unit;

pub use error::{Error, Notice};
pub use exporter::Exporter;
pub use server::Server;
pub use service::Service;
