//! What the launcher's variables say about this process, before MPI is asked.

use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use crate::{Error, refused};

const SRUN: &str = "Slurm's srun";

/// Each launcher's variables for the rank and for the count of ranks.
const VARIABLES: [(&str, &str, &str); 4] = [
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("an MPICH-style launcher", "PMI_RANK", "PMI_SIZE"),
    ("MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    (SRUN, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

#[derive(Clone, Copy)]
pub struct Launcher {
    name: &'static str,
    pub rank: usize,
    pub size: usize,
}

/// MPICH's launcher kills the other ranks when one exits, and then reports their status, unless it
/// is told one over its own socket. MPI_Abort would do that, but the watchdog may not call MPI.
pub struct Hydra(RawFd);

impl Hydra {
    pub fn detect() -> Option<Self> {
        std::env::var_os("MPI_LOCALNRANKS")?;
        std::env::var("PMI_FD").ok()?.parse().ok().filter(|&socket| socket >= 0).map(Self)
    }

    /// Ends the job with this status, by the PMI-1 wire protocol.
    pub fn abort(&self, status: u8) {
        /// The launcher drops the output that it has not forwarded yet.
        const FORWARDING: Duration = Duration::from_millis(100);
        std::thread::sleep(FORWARDING);
        // SAFETY: the launcher opened the socket for this process, which is about to end.
        let socket = unsafe { BorrowedFd::borrow_raw(self.0) };
        if nix::unistd::write(socket, format!("cmd=abort exitcode={status}\n").as_bytes()).is_ok() {
            std::thread::sleep(FORWARDING);
        }
    }
}

impl Launcher {
    pub fn detect() -> Option<Self> {
        let number = |variable| std::env::var(variable).ok()?.trim().parse().ok();
        VARIABLES.into_iter().find_map(|(name, rank, size)| {
            Some(Self { name, size: number(size)?, rank: number(rank).unwrap_or(0) })
        })
    }

    /// The error of a launch in which every copy thinks that it is alone, and whether this copy
    /// should report it.
    pub fn mismatch(
        self,
        world_size: usize,
        is_doctor: bool,
        library: &str,
    ) -> Option<(Error, bool)> {
        // A shell from `srun --pty` is task 0 of a step whose other tasks run nothing of ours. Only
        // another task can be sure that there are copies, so it speaks.
        let may_be_shell =
            self.name == SRUN && (is_doctor || std::env::var_os("SLURM_PTY_PORT").is_some());
        if world_size > 1 || self.size == 1 || (may_be_shell && self.rank == 0) {
            return None;
        }
        let error = refused!(
            "{} started {} copies, but each thinks that it is alone: it is the wrong launcher for \
             this build. Start it with the mpirun of {library} (under srun, give --mpi=pmix or \
             --mpi=pmi2), or rebuild with MPICC set to the launcher's mpicc",
            self.name,
            self.size,
        );
        Some((error, self.rank == usize::from(may_be_shell)))
    }
}
