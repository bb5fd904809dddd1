#![doc = include_str!("../README.md")]

mod arrange;
mod demand;
mod fewest;
mod group;
mod load;
mod pack;
mod rotation;

pub use demand::{Capacity, Counter, Demand, SharedRegister};
pub use load::fits;
pub use pack::{Packing, pack};
pub use rotation::live_shares;
