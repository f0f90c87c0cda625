//! Plain TCP sockets: for each link one that carries the messages, and one for the signals.

mod connect;
mod endpoint;
mod handshake;
mod interfaces;

pub(crate) use connect::KIND;
pub(crate) use endpoint::TcpEndpoint;
