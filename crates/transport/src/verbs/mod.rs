//! RDMA verbs: reliable queue pairs for each link, and a completion queue for each thread.

mod connect;
mod connection;
mod depths;
mod discovery;
mod endpoint;
mod extended;
mod ffi;
mod host;
mod inlining;
mod messages;
mod open;
mod operations;
mod options;
mod path;
mod port;
mod receives;
mod registrar;
mod routes;
mod sends;
mod sysfs;
#[cfg(test)]
mod tests;
mod ticket;
mod transport;

pub(crate) use endpoint::VerbsEndpoint;
pub(crate) use transport::KIND;
