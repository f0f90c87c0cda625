//! RDMA verbs: a reliable connection for each link, and a completion queue for each thread.

mod connect;
mod depths;
mod discovery;
mod endpoint;
mod ffi;
mod host;
mod messages;
mod operations;
mod options;
mod port;
mod queues;
#[cfg(test)]
mod tests;

pub(crate) use connect::KIND;
pub(crate) use endpoint::VerbsEndpoint;
