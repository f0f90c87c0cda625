//! MPI's handles, constants and error codes as Rust values.

use std::ffi::{CStr, c_int, c_void};

pub(super) use mpi::ffi::*;

use crate::{Error, Result, failed};

/// A communicator that returns its errors.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Comm(pub MPI_Comm);

/// One of the calls that start a send.
pub(super) type Send = unsafe extern "C" fn(
    *const c_void,
    c_int,
    MPI_Datatype,
    c_int,
    c_int,
    MPI_Comm,
    *mut MPI_Request,
) -> c_int;

macro_rules! constants {
    ($($name:ident: $type:ty = $symbol:ident;)*) => {$(
        #[inline]
        pub(super) fn $name() -> $type {
            // SAFETY: the C shim defines it as a constant.
            unsafe { $symbol }
        }
    )*};
}

constants! {
    byte: MPI_Datatype = RSMPI_UINT8_T;
    int64: MPI_Datatype = RSMPI_INT64_T;
    uint32: MPI_Datatype = RSMPI_UINT32_T;
    uint64: MPI_Datatype = RSMPI_UINT64_T;
    sum: MPI_Op = RSMPI_SUM;
    max: MPI_Op = RSMPI_MAX;
    any_source: c_int = RSMPI_ANY_SOURCE;
    any_tag: c_int = RSMPI_ANY_TAG;
    no_status: *mut MPI_Status = RSMPI_STATUS_IGNORE;
    no_statuses: *mut MPI_Status = RSMPI_STATUSES_IGNORE;
    no_request: MPI_Request = RSMPI_REQUEST_NULL;
    no_message: MPI_Message = RSMPI_MESSAGE_NULL;
    no_datatype: MPI_Datatype = RSMPI_DATATYPE_NULL;
    no_window: MPI_Win = RSMPI_WIN_NULL;
    no_info: MPI_Info = RSMPI_INFO_NULL;
    world: MPI_Comm = RSMPI_COMM_WORLD;
    alone: MPI_Comm = RSMPI_COMM_SELF;
    errors_return: MPI_Errhandler = RSMPI_ERRORS_RETURN;
    thread_single: c_int = RSMPI_THREAD_SINGLE;
    thread_multiple: c_int = RSMPI_THREAD_MULTIPLE;
}

/// Calls an MPI function and turns its code into a result. Use it inside `unsafe`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        match $crate::mpi::ffi::$function($($argument),*) {
            0 => Ok(()),
            code => Err($crate::mpi::ffi::error(stringify!($function), code)),
        }
    };
}
pub(super) use call;

#[cold]
pub(super) fn error(function: &str, code: c_int) -> Error {
    let (mut text, mut len) = ([0u8; MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: the buffer has the length that MPI asks for.
    unsafe { MPI_Error_string(code, text.as_mut_ptr().cast(), &raw mut len) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    failed!("{function} failed: {}", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[inline]
pub(super) fn empty_status() -> MPI_Status {
    // SAFETY: a status is plain integers.
    unsafe { std::mem::zeroed() }
}

/// The bytes in a received or probed message.
#[inline]
pub(super) fn len_of(status: &MPI_Status) -> usize {
    let mut count = 0;
    // SAFETY: both pointers are valid for the call.
    unsafe { MPI_Get_count(status, byte(), &raw mut count) };
    count as usize
}

/// Says whether all the requests are complete, and if so frees them.
///
/// # Safety
/// The requests are live or null, and `statuses` has room for them or is [`no_statuses`].
#[inline]
pub(super) unsafe fn test_all(
    requests: &mut [MPI_Request],
    statuses: *mut MPI_Status,
) -> Result<bool> {
    let mut done = 0;
    // SAFETY: the caller's promise.
    unsafe {
        call!(MPI_Testall(requests.len() as c_int, requests.as_mut_ptr(), &raw mut done, statuses))
    }?;
    Ok(done != 0)
}

impl Comm {
    /// This rank's number, and how many there are.
    pub fn place(self) -> Result<(usize, usize)> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the communicator is live, and the pointers are to live locals.
        unsafe {
            call!(MPI_Comm_rank(self.0, &raw mut rank))?;
            call!(MPI_Comm_size(self.0, &raw mut size))?;
        }
        Ok((rank as usize, size as usize))
    }
}
