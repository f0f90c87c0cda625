//! Ending a process so that its launcher hears of it at once.

use std::ffi::{c_int, c_void};
use std::os::fd::IntoRawFd;

/// Starts a child that keeps this process's memory and devices until the process has ended. The
/// launcher is told of an exit only after the kernel has released them, which takes seconds on a
/// dead link or with much pinned memory.
pub fn leave_cleanup_to_child() {
    extern "C" fn outlive(pipe: *mut c_void) -> c_int {
        // SAFETY: the two descriptors are leaked, and these are plain system calls on the child's
        // own copies. The read ends when the parent's writing end closes.
        unsafe {
            let [reader, writer] = *pipe.cast::<[c_int; 2]>();
            for descriptor in [0, 1, 2, writer] {
                libc::syscall(libc::SYS_close, descriptor);
            }
            libc::syscall(libc::SYS_read, reader, &mut 0u8, 1usize);
        }
        0
    }
    let Ok((reader, writer)) = std::io::pipe() else { return };
    let pipe = Box::into_raw(Box::new([reader.into_raw_fd(), writer.into_raw_fd()]));
    let stack = vec![0u128; 1 << 12].leak().as_mut_ptr_range().end;
    // SAFETY: the child has a stack of its own, and touches no other memory. Unlike a fork, this
    // copies no pages and runs no library's handlers.
    unsafe { libc::clone(outlive, stack.cast(), libc::CLONE_VM | libc::SIGCHLD, pipe.cast()) };
}
