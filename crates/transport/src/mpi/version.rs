//! Whether the library that was loaded can be the one whose header the bindings were made from.

use crate::{Result, refused};

/// A family, with the first two numbers of its version.
type Release = (&'static str, [u32; 2]);

// What the header does not define is zero.
#[allow(dead_code, reason = "the header's own take their place")]
mod absent {
    pub const OMPI_MAJOR_VERSION: u32 = 0;
    pub const OMPI_MINOR_VERSION: u32 = 0;
    pub const MPICH_NUMVERSION: u32 = 0;
}

fn built_against() -> Option<Release> {
    use absent::*;
    {
        use mpi::ffi::*;
        match (OMPI_MAJOR_VERSION, MPICH_NUMVERSION) {
            (0, 0) => None,
            (0, number) => Some(("MPICH", [number / 10_000_000, number / 100_000 % 100])),
            (major, _) => Some(("Open MPI", [major, OMPI_MINOR_VERSION])),
        }
    }
}

/// The name and version of the library that was loaded.
pub fn library() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split([',', '\n', '\0']).next().unwrap_or_default();
    first.split_whitespace().filter(|&word| word != "Version:").collect::<Vec<_>>().join(" ")
}

/// None for a vendor's library, whose numbers are its own.
fn release_of(library: &str) -> Option<Release> {
    let rest = |family: &'static str| Some((family, library.strip_prefix(family)?));
    let (family, version) = ["Open MPI", "MPICH"].into_iter().find_map(rest)?;
    let mut numbers = version.trim_start_matches([' ', 'v']).split(|it: char| !it.is_ascii_digit());
    Some((family, [numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?]))
}

/// Refuses `library`, as it names itself, if it is another release than the header's.
pub fn check_library(library: &str) -> Result<()> {
    match (built_against(), release_of(library)) {
        (Some(built @ (family, [major, minor])), Some(loaded)) if built != loaded => Err(refused!(
            "this binary was built with {family} {major}.{minor}, but has loaded {library}. Put the \
             right library's folder first in LD_LIBRARY_PATH on every host, or run `cargo clean` and \
             build again with MPICC set to the other's mpicc"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_release_is_refused() {
        assert_eq!(release_of("Open MPI v4.1.5a1"), Some(("Open MPI", [4, 1])));
        assert_eq!(release_of("MPICH 3.4a2"), Some(("MPICH", [3, 4])));
        assert_eq!(check_library(&library()), Ok(()));
        assert_eq!(check_library("Intel(R) MPI Library 2021.9 for Linux* OS"), Ok(()));
        assert!(["Open MPI v2.1.6", "MPICH 1.5"].iter().all(|it| check_library(it).is_err()));
    }
}
