//! Makes the binaries look for MPI where it was linked from. The bindings drop the compiler
//! wrapper's run path, and the loader would then take any library of that name, or find none.

use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    for name in ["MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
    // The bindings say why there is none.
    let Ok(library) = build_probe_mpi::probe() else { return };
    let wrapper = library.mpicc.and_then(|mpicc| Command::new(mpicc).arg("-show").output().ok());
    let line =
        String::from_utf8_lossy(&wrapper.map(|it| it.stdout).unwrap_or_default()).into_owned();
    let words = shell_words::split(&line).unwrap_or_default();
    let options = words.iter().filter(|word| *word != "-Xlinker");
    let options: Vec<_> =
        options.flat_map(|it| it.trim_start_matches("-Wl,").split([',', '='])).collect();
    let given = options.windows(2).filter(|pair| ["-rpath", "--rpath", "-R"].contains(&pair[0]));
    let folders =
        given.flat_map(|pair| pair[1].split(':')).map(PathBuf::from).chain(library.lib_paths);
    for folder in folders.filter(|folder| !is_searched_anyway(folder)) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
}

/// Naming such a folder would put all its libraries before those that the loader prefers.
fn is_searched_anyway(folder: &Path) -> bool {
    let is_lib = |folder: &Path| {
        ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|it| folder == Path::new(it))
    };
    let is_multiarch =
        folder.to_string_lossy().contains("-linux-") && folder.parent().is_some_and(is_lib);
    is_lib(folder) || is_multiarch
}
