use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::Result;

/// A device that counts its live registrations and makes keys of any length from the count.
#[derive(Default)]
struct CountingDevice(AtomicU32);
struct Registered(Arc<CountingDevice>);

impl Domain for CountingDevice {
    unsafe fn register(
        self: Arc<Self>,
        _: *mut u8,
        _: usize,
        _: Access,
        _: MappingKind,
    ) -> Result<Registration> {
        let key = self.0.fetch_add(1, Relaxed) + 1;
        let remote = RemoteKey(vec![key as u8; 10 * key as usize].into());
        Ok(Registration {
            local: key.into(),
            remote,
            paging: Paging::Pinned,
            _guard: Box::new(Registered(self)),
        })
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

#[test]
fn memory_that_lends_slices_is_never_a_files() {
    let folder = tempfile::tempdir().unwrap();
    let file = Backing::File { path: folder.path().join("file"), overwrite: true };
    assert!(Buffer::backed_by(8, &file, &Domains::none()).is_err());
    assert!(Pool::backed_by(1, 8, &file, &Domains::none()).is_err());
}

fn two_devices() -> (Arc<CountingDevice>, Domains) {
    let device = Arc::new(CountingDevice::default());
    (device.clone(), Domains(vec![device.clone(), device]))
}

fn exposed(len: usize) -> Exposed {
    Exposed::new(len, &Backing::Heap, &Domains::none()).unwrap()
}

/// Applies an operation to a view and to a plain range, which must agree.
fn follows_the_model<V: View + Clone + PartialEq>(mut view: V, steps: &[(u8, usize)]) {
    let (base, capacity) = (view.address(), view.len());
    let span = |view: &V| ((view.address() - base) as usize, view.len());
    for &(operation, count) in steps {
        let (before, (start, len)) = (view.clone(), span(&view));
        let outcome = match operation {
            0 => view.take_first(count).map(Some),
            1 => view.take_last(count).map(Some),
            2 => view.advance(count).map(|()| None),
            _ => view.shrink(count).map(|()| None),
        };
        let Ok(taken) = outcome else {
            assert!(count > len && view == before);
            continue;
        };
        let from_front = operation % 2 == 0;
        assert_eq!(span(&view), (if from_front { start + count } else { start }, len - count));
        if let Some(taken) = taken {
            assert_eq!(span(&taken), (if from_front { start } else { start + len - count }, count));
        }
        assert_eq!(view.capacity(), capacity);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn local_and_remote_views_narrow_alike(
        steps in prop::collection::vec((0..4u8, prop_oneof![0..60usize, Just(usize::MAX)]), 0..12),
    ) {
        follows_the_model(Buffer::new(100, &Domains::none()).unwrap(), &steps);
        follows_the_model(exposed(100), &steps);
        follows_the_model(exposed(100).remote(), &steps);
    }

    #[test]
    fn exposed_copies_touch_only_their_bytes(offset in 0..40usize, len in 0..24usize) {
        let region = exposed(70);
        region.subrange(3, 67).unwrap().write(offset, &vec![7; len]).unwrap();
        let mut all = [1; 70];
        region.read(0, &mut all).unwrap();
        let inside = offset + 3..offset + 3 + len;
        prop_assert_eq!(all, std::array::from_fn(|at| if inside.contains(&at) { 7 } else { 0 }));
    }
}

#[test]
fn the_end_is_an_empty_view_and_beyond_it_is_an_error() {
    let buffer = Buffer::new(10, &Domains::none()).unwrap();
    assert!(buffer.subrange(10, 0).unwrap().is_empty());
    assert!(buffer.subrange(11, 0).is_err());
    assert!(buffer.subrange(usize::MAX, 2).is_err());
    assert!(Buffer::new(usize::MAX, &Domains::none()).is_err());
    assert_eq!(Buffer::new(0, &Domains::none()).unwrap().as_mut_slice(), Some(&mut [][..]));
}

#[test]
fn a_slice_needs_the_only_view() {
    let mut buffer = Buffer::new(10, &Domains::none()).unwrap();
    buffer.as_mut_slice().unwrap()[9] = 5;
    let mut tail = buffer.last(1).unwrap();
    assert!(buffer.as_mut_slice().is_none() && tail.as_mut_slice().is_none());
    drop(buffer);
    assert_eq!(tail.as_mut_slice().unwrap(), [5]);
}

#[test]
fn atomics_are_aligned_and_inside() {
    let region = exposed(20);
    region.atomic(8).unwrap().store(u64::MAX, Relaxed);
    let mut byte = [0];
    region.read(15, &mut byte).unwrap();
    assert_eq!(byte, [255]);
    assert!(region.atomic(4).is_none() && region.atomic(16).is_none());
}

#[test]
fn a_descriptor_has_a_key_per_device_and_survives_sending() {
    let (device, domains) = two_devices();
    let region = Exposed::new(64, &Backing::Heap, &domains).unwrap();
    let remote = region.remote().last(8).unwrap();
    let key_len = |device| remote.key(device).map(|key| key.0.len());
    assert_eq!([0, 1, 2].map(key_len), [Some(10), Some(20), None]);
    let sent: Remote = postcard::from_bytes(&postcard::to_vec(&remote).unwrap()).unwrap();
    assert_eq!(sent, region.last(8).unwrap().remote());
    drop(region);
    assert_eq!(device.0.load(Relaxed), 0);
}

#[test]
fn a_pooled_buffer_returns_with_its_last_view_and_wakes_a_waiter() {
    let (device, domains) = two_devices();
    let pool = Pool::new(2, 100, &domains).unwrap();
    let (first, second) = (pool.take(), pool.take());
    assert!(first.address().abs_diff(second.address()) >= 100);
    let (view, address) = (first.last(1).unwrap(), first.address());
    drop(first);
    assert!(pool.take_timeout(Duration::from_millis(5)).is_none());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| pool.take());
        std::thread::sleep(Duration::from_millis(20));
        drop(view);
        let again = waiter.join().unwrap();
        assert_eq!((again.address(), again.len()), (address, 100));
    });
    assert_eq!(pool.available(), 1);
    drop(pool);
    assert_eq!(device.0.load(Relaxed), 2, "`second` keeps the registration");
    drop(second);
    assert_eq!(device.0.load(Relaxed), 0);
}

#[test]
fn a_file_is_not_overwritten_unasked_and_a_new_one_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("region");
    let map = |overwrite| {
        Exposed::new(10, &Backing::File { path: path.clone(), overwrite }, &Domains::none())
    };
    assert_eq!(map(false).unwrap().kind(), MappingKind::File);
    assert!(!path.exists());
    std::fs::write(&path, "precious").unwrap();
    assert!(map(false).unwrap_err().to_string().contains("--overwrite"));
    assert_eq!(std::fs::read(&path).unwrap(), b"precious");
    map(true).unwrap().write(0, b"new").unwrap();
    assert!(std::fs::read(&path).unwrap().starts_with(b"new\0"));
}
