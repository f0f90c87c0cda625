//! libpsm2, loaded at run time. The declarations follow psm2.h and psm2_mq.h of API 2.1.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::{Error, Result, failed, refused};

pub(super) type Handle = *mut c_void;
pub(super) type Code = c_int;

pub(super) const OK: Code = 0;
pub(super) const NO_COMPLETIONS: Code = 60;
/// Makes the library return its errors instead of aborting.
pub(super) const NO_HANDLER: isize = -2;
pub(super) const AFFINITY_SKIP: c_int = 0;
pub(super) const CLOSE_FORCE: c_int = 1;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Status {
    pub tag: u64,
    pub message_len: u32,
    transferred: u32,
    pub code: Code,
    context: usize,
}

/// The first fields of `psm2_ep_open_opts`, and more room than the rest need.
#[derive(Default)]
#[repr(C)]
pub(super) struct OpenOptions {
    timeout: i64,
    unit: c_int,
    pub affinity: c_int,
    rest: [u64; 16],
}

/// `psm2_mq_stats`: the named counters, then reserved ones.
pub(super) type Statistics = [u64; COUNTERS.len() + 16];

pub(super) const COUNTERS: [&str; 13] = [
    "received expected, bytes",
    "received expected",
    "received unexpected, bytes",
    "received unexpected",
    "sent",
    "sent eager",
    "sent eager, bytes",
    "sent rendezvous",
    "sent rendezvous, bytes",
    "sent by shared memory",
    "received by shared memory",
    "system buffers",
    "system buffers, bytes",
];

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Psm2 {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: libloading::Library,
        }

        fn open() -> Result<Psm2, libloading::Error> {
            // SAFETY: this is the library that the signatures below were taken from.
            unsafe {
                let library = libloading::Library::new("libpsm2.so.2")?;
                Ok(Psm2 {
                    $($name: *library.get(concat!("psm2_", stringify!($name)))?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    init(*mut c_int, *mut c_int) -> Code;
    finalize() -> Code;
    error_register_handler(Handle, isize) -> Code;
    error_get_string(Code) -> *const c_char;
    uuid_generate(*mut u8);
    ep_num_devunits(*mut u32) -> Code;
    ep_open_opts_get_defaults(*mut OpenOptions) -> Code;
    ep_open(*const u8, *const OpenOptions, *mut Handle, *mut u64) -> Code;
    ep_connect(Handle, c_int, *const u64, *const c_int, *mut Code, *mut Handle, i64) -> Code;
    ep_close(Handle, c_int, i64) -> Code;
    poll(Handle) -> Code;
    mq_init(Handle, u64, *const c_void, c_int, *mut Handle) -> Code;
    mq_finalize(Handle) -> Code;
    mq_send(Handle, Handle, u32, u64, *const u8, u32) -> Code;
    mq_isend(Handle, Handle, u32, u64, *const u8, u32, Handle, *mut Handle) -> Code;
    mq_irecv(Handle, u64, u64, u32, *mut u8, u32, Handle, *mut Handle) -> Code;
    mq_iprobe(Handle, u64, u64, *mut Status) -> Code;
    mq_improbe(Handle, u64, u64, *mut Handle, *mut Status) -> Code;
    mq_imrecv(Handle, u32, *mut u8, u32, Handle, *mut Handle) -> Code;
    mq_wait(*mut Handle, *mut Status) -> Code;
    mq_test(*mut Handle, *mut Status) -> Code;
    mq_get_stats(Handle, *mut Statistics);
}

/// The library, which stays loaded.
pub(super) fn load() -> Result<&'static Psm2> {
    static LIBRARY: OnceLock<Result<Psm2>> = OnceLock::new();
    let missing = |why: libloading::Error| {
        let why = std::error::Error::source(&why).map_or(why.to_string(), ToString::to_string);
        refused!(
            "cannot load PSM2 ({why}); install libpsm2 (Debian: libpsm2-2), or leave psm2 out of \
             --transport"
        )
    };
    LIBRARY.get_or_init(|| open().map_err(missing)).as_ref().map_err(Error::clone)
}

impl Psm2 {
    #[inline(always)]
    pub fn check(&self, doing: &str, code: Code) -> Result<()> {
        if code == OK { Ok(()) } else { Err(self.error(doing, code)) }
    }

    /// Like `check`, for a call that may find nothing.
    #[inline(always)]
    pub fn found(&self, doing: &str, code: Code) -> Result<bool> {
        if code == NO_COMPLETIONS { Ok(false) } else { self.check(doing, code).map(|()| true) }
    }

    #[cold]
    fn error(&self, doing: &str, code: Code) -> Error {
        // SAFETY: the library returns a static string for any code.
        let text = unsafe { CStr::from_ptr((self.error_get_string)(code)) };
        failed!("PSM2 cannot {doing}: {}", text.to_string_lossy())
    }
}
