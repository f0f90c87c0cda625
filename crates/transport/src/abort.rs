//! Ending the job from a place where the other ranks cannot be told.

use std::sync::OnceLock;

use crate::Error;

type Handler = Box<dyn Fn(&Error) + Send + Sync>;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// Lets `handler` see to the message and the exit, from another thread. The first one stays.
pub fn set_handler(handler: impl Fn(&Error) + Send + Sync + 'static) {
    HANDLER.get_or_init(|| Box::new(handler));
}

/// Nothing unwinds, since a library may still be using this thread's buffers.
pub fn end_job(error: Error) -> ! {
    let Some(handler) = HANDLER.get() else { std::process::exit(error.report().into()) };
    handler(&error);
    loop {
        std::thread::park();
    }
}

/// The value, or the end of the job.
pub fn or_end_job<T>(result: crate::Result<T>) -> T {
    result.unwrap_or_else(|error| end_job(error))
}
