use std::path::Path;
use std::time::Duration;

use super::*;
use crate::host::sysfs::fixture;

fn select(words: &str) -> crate::Result<Selection> {
    Selection::parse(&words.split(',').map(String::from).collect::<Vec<_>>())
}

fn encode(root: &Path, words: &str) -> Vec<Result<Event, String>> {
    select(words).unwrap().0.iter().map(|request| request.encode(root)).collect()
}

/// Two sockets, with the formats that Linux gives Ice Lake's units.
fn server(cpuinfo: &'static str) -> tempfile::TempDir {
    let mut files = vec![("proc/cpuinfo".to_owned(), cpuinfo)];
    let mut add = |unit: &str, entries: &[(&str, &'static str)]| {
        let common = [("type", "4000"), ("cpumask", "0,32"), ("format/event", "config:0-7")];
        for (file, content) in common.iter().chain(entries) {
            files.push((format!("sys/bus/event_source/devices/{unit}/{file}"), content));
        }
    };
    let umask = ("format/umask", "config:8-15");
    let memory = [
        umask,
        ("events/cas_count_read", "event=0x04,umask=0x0f"),
        ("events/cas_count_read.scale", "6.103515625e-5"),
        ("events/cas_count_read.unit", "MiB"),
    ];
    add("uncore_imc_0", &memory);
    add("uncore_imc_1", &memory);
    add("uncore_imc_free_running_0", &[umask]);
    add("uncore_cha_0", &[("format/umask", "config:8-15,32-57")]);
    add(
        "uncore_iio_0",
        &[umask, ("format/ch_mask", "config:36-47"), ("format/fc_mask", "config:48-50")],
    );
    fixture(files)
}

const ICE_LAKE: &str = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 106";

/// Runs `work` between start and stop. None, loudly, where this machine forbids perf events.
fn count(counters: &mut Counters, work: impl FnOnce()) -> Option<f64> {
    counters.start();
    work();
    counters.stop();
    match counters.read().remove(0).total {
        Err(reason) if reason.contains("not permitted") && std::env::var_os("CI").is_none() => {
            io::Write::write_all(&mut io::stderr(), format!("SKIPPED: {reason}\n").as_bytes()).ok();
            None
        }
        total => Some(total.unwrap()),
    }
}

/// Writes to 100 pages that are too far apart to share a huge page.
fn fault_100_times() {
    let mut memory = vec![0_u8; 100 << 21];
    memory.iter_mut().step_by(1 << 21).for_each(|byte| *byte = 1);
    std::hint::black_box(&memory);
}

#[test]
fn only_this_thread_counts_and_only_while_started() {
    let mut counters = select("Page-Faults").unwrap().open(Scope::Thread);
    assert_eq!(counters.read(), []);
    for _ in 0..2 {
        counters.start();
        fault_100_times();
        counters.stop();
        fault_100_times();
        let work = || {
            fault_100_times();
            std::thread::spawn(fault_100_times).join().unwrap();
        };
        let Some(faults) = count(&mut counters, work) else { return };
        assert!((200.0..260.0).contains(&faults), "{faults}");
    }
}

#[test]
fn task_clock_is_seconds_of_work() {
    let mut counters = select("task-clock").unwrap().open(Scope::Thread);
    let sleep = || std::thread::sleep(Duration::from_millis(200));
    let Some(seconds) = count(&mut counters, sleep) else { return };
    assert!(seconds > 1e-7 && seconds < 0.1, "{seconds}");
}

#[test]
fn every_event_is_reported_in_one_scope_and_missing_ones_are_not_zero() {
    let root = fixture([("proc/cpuinfo", ICE_LAKE)]);
    let selection = select("nonsense,imc/event=1,umask=2/,cs:u,DDIO,ddio").unwrap();
    let names = |scope| {
        let mut counters = selection.open_under(root.path(), scope);
        counters.start();
        counters.stop();
        let readings = counters.read();
        assert!(readings.iter().all(|reading| reading.total.is_err()), "{readings:?}");
        readings.into_iter().map(|reading| reading.name).collect::<Vec<_>>()
    };
    assert_eq!(names(Scope::Thread), ["nonsense", "imc/event=1,umask=2/", "cs:u"]);
    assert_eq!(names(Scope::Host), ["ddio-hits", "ddio-misses"]);
}

#[test]
fn presets_match_the_published_encodings() {
    let root = server(ICE_LAKE);
    let summary = |event: Result<Event, String>| {
        let parts = event.unwrap().parts;
        (parts[0].encoding.config[0], parts[0].scale, parts.len())
    };
    let events: Vec<_> = encode(root.path(), "memory,ddio,pcie").into_iter().map(summary).collect();
    let published = [
        (0x0f04, 64.0, 4),
        (0x3004, 64.0, 4),
        (0x00c0_01fd_0000_0435, 1.0, 2),
        (0x00c0_01fe_0000_0435, 1.0, 2),
        (0x0007_0ff0_0000_0483, 4.0, 2),
        (0x0007_0ff0_0000_0183, 4.0, 2),
    ];
    assert_eq!(events, published);
}

#[test]
fn presets_follow_the_cpu_model() {
    let root = server("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 173");
    assert_eq!(encode(root.path(), "memory")[0].as_ref().unwrap().parts.len(), 8);
    let root = server("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 1");
    assert!(encode(root.path(), "memory")[0].as_ref().unwrap_err().contains("model 1"));
}

#[test]
fn sysfs_gives_scale_unit_and_sockets() {
    let root = server(ICE_LAKE);
    for event in encode(root.path(), "CAS_COUNT_READ,imc/cas_count_read/") {
        let Event { parts, unit } = event.unwrap();
        let cpus: Vec<_> = parts.iter().filter_map(|part| part.encoding.cpu).collect();
        assert_eq!((cpus, unit.as_deref()), (vec![0, 32, 0, 32], Some("MiB")));
        assert_eq!(parts[0].scale * f64::from(1 << 20), 64.0);
    }
    let errors = encode(root.path(), "imc/umask=0x100/,imc/colour=1/");
    assert!(errors[0].as_ref().unwrap_err().contains("too few bits"));
    assert!(errors[1].as_ref().unwrap_err().contains("colour"));
}

#[test]
fn generic_names_have_the_kernels_numbers() {
    let encoded = ["ref-cycles", "major-faults", "llc-store-misses", "l1-dcache-loads", "r01c2"]
        .map(|name| generic::encode(name).map(|e| (e.unit_type, e.config[0])).unwrap());
    assert_eq!(encoded, [(0, 9), (1, 6), (3, 0x1_0102), (3, 0), (4, 0x1c2)]);
}

#[test]
fn malformed_events_are_refused() {
    for words in ["cpu/event=1", "cpu/event=zz/", "cpu//", "cycles:x", "a/b/c/d"] {
        assert_eq!(select(words).unwrap_err().status(), 2, "{words}");
    }
}

#[test]
fn time_without_a_counter_is_made_up_for_or_reported() {
    assert_eq!(extrapolate([100, 40, 10]), Ok(400.0));
    assert!(extrapolate([0, 40, 0]).is_err());
}

#[test]
fn totals_never_lack_a_part() {
    let reading = |name: &str, total| Reading { name: name.into(), unit: None, total };
    let mut sum = ["a", "b", "c"].map(|name| reading(name, Ok(1.0))).to_vec();
    let more = vec![
        reading("a", Ok(2.0)),
        reading("b", Err("missing".into())),
        reading("b", Ok(2.0)),
        reading("c (user only)", Ok(2.0)),
    ];
    merge(&mut sum, postcard::from_bytes(&postcard::to_vec(&more).unwrap()).unwrap());
    let totals: Vec<_> = sum.into_iter().map(|reading| reading.total.ok()).collect();
    assert_eq!(totals, [Some(3.0), None, None]);
}
