//! The one place that names every transport.

use super::Kind;

pub(crate) const TRANSPORTS: &[Kind] = &[
    super::mpi::KIND,
    #[cfg(feature = "verbs")]
    super::verbs::KIND,
    super::psm2::KIND,
];

/// An endpoint of any transport. It is unwrapped once a visit, so kernels are compiled for each.
pub(crate) enum AnyEndpoint {
    Mpi(Box<super::mpi::MpiEndpoint>),
    #[cfg(feature = "verbs")]
    Verbs(Box<super::verbs::VerbsEndpoint>),
    Psm2(Box<super::psm2::Psm2Endpoint>),
}

/// Evaluates `$body` with `$endpoint` as the concrete endpoint.
macro_rules! with_messaging {
    ($any:expr, $endpoint:ident => $body:expr) => {
        match $any {
            $crate::transport::AnyEndpoint::Mpi($endpoint) => $body,
            #[cfg(feature = "verbs")]
            $crate::transport::AnyEndpoint::Verbs($endpoint) => $body,
            $crate::transport::AnyEndpoint::Psm2($endpoint) => $body,
        }
    };
}

/// The same for the transports that have remote memory and gather lists.
macro_rules! with_memory {
    ($any:expr, $endpoint:ident => $body:expr) => {
        match $any {
            $crate::transport::AnyEndpoint::Mpi($endpoint) => Ok($body),
            #[cfg(feature = "verbs")]
            $crate::transport::AnyEndpoint::Verbs($endpoint) => Ok($body),
            _ => Err($crate::refused!("this transport has no remote memory or gather lists")),
        }
    };
}

pub(crate) use {with_memory, with_messaging};
