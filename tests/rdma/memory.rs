//! Registered memory of each kind.

use itertools::Itertools;
use rankbench::memory::{Backing, Domains, Exposed, View};

use crate::support::{Scratch, launch, measure};

fn write(options: &str) -> String {
    format!("write --sizes 8,5000 --persist none,read,target --messages 20 --reps 1 {options}")
}

fn mapping(options: &str) -> serde_json::Value {
    let results = measure(2, &write(options)).results;
    results.iter().map(|it| it.resolved["mapping"].clone()).dedup().exactly_one().unwrap()
}

pub fn descriptors() {
    let exposed = Exposed::new(100, &Backing::Heap, &Domains::verbs().unwrap()).unwrap();
    let has_key = |device| exposed.remote().key(device).is_some();
    assert_eq!([0, 1, 2, 3].map(has_key), [true, true, true, false]);
    // A child does not get the pages, so that a fork cannot take them from the device.
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let mut lines =
        maps.lines().skip_while(|it| !it.starts_with(&format!("{:x}-", exposed.address())));
    assert!(lines.find(|it| it.starts_with("VmFlags")).unwrap().contains(" dc"));
}

pub fn huge_pages() {
    let scratch = Scratch::new();
    let steps = [
        "'bandwidth'\ntransport = 'mpi,verbs,psm2,tcp'",
        "'scatter-gather'\ntransport = 'verbs'\nregion = '1M'\nchunks = 2",
        "'read'\ntransport = 'verbs'",
        "'allreduce'",
        "'registration'",
    ];
    let step = |it| {
        format!("[[step]]\npattern = {it}\nhuge-pages = true\nsizes = 64\nmessages = 9\nreps = 1\n")
    };
    scratch.write("plan.toml", &steps.map(step).concat());
    scratch.launch(2, "suite plan.toml").failed_with(2, &["no 2 MiB huge pages", "nr_hugepages"]);
    scratch.run("echo 16 >/proc/sys/vm/nr_hugepages").exited(0);
    let taken = || {
        let counts = std::fs::read_to_string("/proc/vmstat").unwrap();
        let line = counts.lines().find_map(|it| it.strip_prefix("htlb_buddy_alloc_success "));
        line.unwrap().parse::<u64>().unwrap()
    };
    assert_eq!(mapping("--transport mpi,verbs --memory huge"), "huge");
    // From now on the kernel makes each page when it is asked for, and counts it.
    scratch
        .run("cd /proc/sys/vm; echo 0 >nr_hugepages; echo 16 >nr_overcommit_hugepages")
        .exited(0);
    let (before, results) =
        (taken(), scratch.launch(2, "suite plan.toml --json -").record().results);
    assert!(results.iter().all(|it| it.params["huge_pages"] == 2 << 20));
    assert!(taken() - before >= 2 * 8, "a page for each rank, step and transport");
    assert_eq!(results.iter().find_map(|it| it.resolved.get("mapping")).unwrap(), "huge");
}

pub fn files() {
    let scratch = Scratch::new();
    assert_eq!(mapping("--transport verbs --memory file:/dev/shm/region"), "file");

    let format = "mkfs.ext4 -qF -b 4096 -O ^has_journal /dev/pmem0";
    let mount = "echo 1 >/sys/block/pmem0/queue/iostats && mount /dev/pmem0 /run/dax";
    scratch.run(&format!("{format} && mkdir /run/dax && {mount}")).exited(0);
    let sectors = || {
        let counts = std::fs::read_to_string("/sys/block/pmem0/stat").unwrap();
        counts.split_whitespace().nth(6).unwrap().parse::<u64>().unwrap()
    };
    let durable = "write --transport verbs --memory file:/run/dax/region --persist target \
                   --sizes 8K --window 4 --messages 200 --reps 2";
    let (before, writes) = (sectors(), measure(2, durable).results[0].messages);
    let written = sectors() - before;
    assert!(written >= writes * 16, "{written} sectors for {writes} writes of 16");

    scratch.run("umount /run/dax && mount -o dax /dev/pmem0 /run/dax").exited(0);
    assert_eq!(mapping("--memory file:/run/dax/region"), "dax");
    launch(2, &write("--transport verbs --memory file:/run/dax/region"))
        .failed_with(2, &["does not pin", "on-demand paging"]);
    assert_eq!(scratch.run("ls /run/dax").stdout, "lost+found\n");

    scratch
        .run("umount /run/dax && ndctl create-namespace -f -e namespace0.0 --mode=devdax --map=mem")
        .exited(0);
    launch(2, &write("--transport verbs --memory file:/dev/dax0.0"))
        .failed_with(2, &["--overwrite"]);
    assert_eq!(mapping("--transport verbs --memory file:/dev/dax0.0 --overwrite"), "dax");
}
