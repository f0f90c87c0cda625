//! The system calls behind one perf event.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

/// An event as the kernel takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub unit_type: u32,
    pub config: [u64; 4],
    /// The CPU through which a host-wide unit is read; none counts the calling thread.
    pub cpu: Option<usize>,
}

/// Whose work is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    All,
    User,
    Kernel,
}

/// An open event, stopped at first.
#[derive(Debug)]
pub struct Descriptor {
    file: File,
    /// The count, the time enabled and the time really counting, at the last read.
    last: [u64; 3],
}

impl Descriptor {
    pub fn open(encoding: Encoding, mode: Mode) -> io::Result<Self> {
        let [config, config1, config2, config3] = encoding.config;
        let times =
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
        let mut attributes = bindings::perf_event_attr {
            type_: encoding.unit_type,
            size: size_of::<bindings::perf_event_attr>() as u32,
            read_format: times.into(),
            config,
            config3,
            ..Default::default()
        };
        attributes.__bindgen_anon_3.config1 = config1;
        attributes.__bindgen_anon_4.config2 = config2;
        attributes.set_disabled(1);
        attributes.set_exclude_user((mode == Mode::Kernel).into());
        attributes.set_exclude_kernel((mode == Mode::User).into());
        attributes.set_exclude_hv((mode != Mode::All).into());
        let (thread, cpu) = encoding.cpu.map_or((0, -1), |cpu| (-1, cpu as i32));
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised, state their own size and outlive the call.
        let fd = unsafe { perf_event_open(&raw mut attributes, thread, cpu, -1, flags) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self { file: unsafe { File::from_raw_fd(fd) }, last: [0; 3] })
    }

    pub fn set_counting(&self, counting: bool) -> io::Result<()> {
        let request = if counting { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is an open perf event, and both requests take a plain number.
        match unsafe { request(self.file.as_raw_fd(), 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The count, the time enabled and the time really counting, since the last call.
    pub fn take(&mut self) -> io::Result<[u64; 3]> {
        let mut words = [[0; 8]; 3];
        self.file.read_exact(words.as_flattened_mut())?;
        let now = words.map(u64::from_ne_bytes);
        let last = std::mem::replace(&mut self.last, now);
        Ok(std::array::from_fn(|i| now[i].wrapping_sub(last[i])))
    }
}
