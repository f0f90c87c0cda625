//! What the launcher's variables say about this process, before MPI is asked.

use crate::{Result, refused};

/// Each launcher's variables for the rank and for the count of ranks.
const VARIABLES: [(&str, &str, &str); 4] = [
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("an MPICH-style launcher", "PMI_RANK", "PMI_SIZE"),
    ("MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("Slurm's srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

#[derive(Clone, Copy)]
pub struct Launcher {
    name: &'static str,
    pub rank: usize,
    pub size: usize,
}

impl Launcher {
    pub fn detect() -> Option<Self> {
        let number = |variable| std::env::var(variable).ok()?.trim().parse().ok();
        VARIABLES.into_iter().find_map(|(name, rank, size)| {
            Some(Self { name, size: number(size)?, rank: number(rank).unwrap_or(0) })
        })
    }

    /// Refuses a launch in which every copy thinks that it is alone.
    pub fn check(self, world_size: usize, library: &str) -> Result<()> {
        if world_size == 1 && self.size > 1 {
            return Err(refused!(
                "{} started {} copies, but each thinks that it is alone: it is the wrong launcher \
                 for this build. Start it with the mpirun of {library} (under srun, give \
                 --mpi=pmix or --mpi=pmi2), or rebuild with MPICC set to the launcher's mpicc",
                self.name,
                self.size,
            ));
        }
        Ok(())
    }
}
