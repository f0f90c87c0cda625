//! MPI from start to end, and as the control plane.

use std::cell::OnceCell;
use std::ptr::null_mut;
use std::time::Duration;

use super::ffi::{self, Comm, call};
use super::native::Native;
use super::roll_call::{self, Absentee};
use super::tree::Tree;
use crate::abort::or_end_job;
use crate::{Control, ControlPlane, Pulse, Reduction};

/// It keeps to its tree until it may trust all pairs, and stays on the thread that started MPI.
pub(super) struct MpiPlane {
    tree: Option<Tree>,
    native: OnceCell<Native>,
}

/// What a rank knows once MPI has started.
pub struct Started {
    /// The ranks that can reach rank 0. None if this is not one of them.
    pub job: Option<Control>,
    /// How many ranks there are and, at rank 0, those that cannot.
    pub size: usize,
    pub absent: Vec<Absentee>,
    /// Whether several threads may call MPI.
    pub has_threads: bool,
}

/// Starts MPI, once in a process. A rank tries to reach the others for as long as its `patience`.
pub fn start(threads: bool, host: String, patience: Duration, pulse: Pulse) -> Started {
    let level = if threads { ffi::thread_multiple() } else { ffi::thread_single() };
    let mut provided = 0;
    assert!(!mpi::environment::is_initialized(), "MPI starts once in a process");
    // SAFETY: MPI has not been started, and the pointer is to a live local.
    or_end_job(unsafe {
        call!(MPI_Init_thread(null_mut(), null_mut(), level, &raw mut provided))
            .and_then(|()| call!(MPI_Comm_set_errhandler(ffi::world(), ffi::errors_return())))
            .and_then(|()| call!(MPI_Comm_set_errhandler(ffi::alone(), ffi::errors_return())))
    });
    pulse.end_wait();
    let (_, size) = or_end_job(Comm(ffi::world()).place());
    let (tree, absent) = or_end_job(roll_call::hold(&host, patience)).unzip();
    let job = tree.map(|tree| {
        let members = if tree.members().len() < size { tree.members().into() } else { [].into() };
        let plane = MpiPlane { tree: Some(tree), native: OnceCell::new() };
        let mut job = Control::new(Box::new(plane), host, pulse);
        job.members = members;
        job
    });
    Started {
        job,
        size,
        absent: absent.unwrap_or_default(),
        has_threads: threads && provided >= level,
    }
}

/// Ends MPI. Whatever calls it afterwards ends the process with the library's message.
pub fn finish(job: Option<Control>) {
    drop(job);
    assert!(mpi::environment::is_initialized(), "MPI ends after it has started");
    // SAFETY: MPI has been started.
    or_end_job(unsafe { call!(MPI_Finalize()) });
}

impl MpiPlane {
    /// None while the plane keeps to its tree.
    pub fn native(&self) -> Option<&Native> {
        self.native.get()
    }

    /// Each rank's number in `MPI_COMM_WORLD`, where the plane has a tree.
    pub fn members(&self) -> &[usize] {
        self.tree.as_ref().map_or(&[], Tree::members)
    }

    fn current(&self) -> &dyn ControlPlane {
        match self.native() {
            Some(native) => native,
            None => self.tree.as_ref().expect("one of the two"),
        }
    }
}

impl ControlPlane for MpiPlane {
    fn place(&self) -> (usize, usize) {
        self.current().place()
    }

    fn barrier(&self, idle: &mut dyn FnMut()) {
        self.current().barrier(idle);
    }

    fn reduce(&self, values: &mut [u64], reduction: Reduction, idle: &mut dyn FnMut()) {
        self.current().reduce(values, reduction, idle);
    }

    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>, idle: &mut dyn FnMut()) {
        self.current().broadcast(root, bytes, idle);
    }

    fn gather(&self, bytes: &[u8], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        self.current().gather(bytes, idle)
    }

    fn exchange(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        self.current().exchange(outgoing, idle)
    }

    fn relay(&self, outgoing: &[(usize, Vec<u8>)], idle: &mut dyn FnMut()) -> Vec<Vec<u8>> {
        self.current().relay(outgoing, idle)
    }

    fn split(&self, members: &[usize]) -> Box<dyn ControlPlane> {
        Box::new(match self.native() {
            Some(native) => Self { tree: None, native: native.part(members).into() },
            None => Self {
                tree: self.tree.as_ref().map(|it| it.part(members)),
                native: OnceCell::new(),
            },
        })
    }

    fn links(&self) -> Vec<[usize; 2]> {
        self.current().links()
    }

    fn trust_all_pairs(&self) {
        let size = or_end_job(Comm(ffi::world()).place()).1;
        if self.members().len() == size {
            self.native.get_or_init(Native::of_world);
        }
    }
}
