//! Loops that several patterns share. Each is written once, for every transport.

mod hub;
mod lengths;
mod neighbours;
mod offsets;
mod ping_pong;
mod pump;
mod stream;

pub use hub::Hub;
pub use lengths::Lengths;
pub use neighbours::neighbours;
pub use offsets::{Access, Offsets, Spread, Walk};
pub use ping_pong::{Inbox, PingPong, ping_pong, side};
pub use pump::{Pump, Turn, Window};
pub use stream::{Receiving, Sending, Stream, fan, fan_part, flows, stream};

pub use crate::pattern::{Kernel, Task};
