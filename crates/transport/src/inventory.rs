//! What only the transports' libraries can tell of a host.

pub fn psm2_loads() -> bool {
    // SAFETY: the library's initialisers only read the environment, and nothing in it is called.
    // It stays loaded, since it may have registered exit handlers.
    unsafe { libloading::Library::new("libpsm2.so.2") }.map(std::mem::forget).is_ok()
}

/// The active MTU of each of a device's ports; nothing if libibverbs has no driver for it.
#[cfg(feature = "verbs")]
pub fn verbs_mtus(name: &str, ports: &[u8]) -> Option<Vec<Option<u32>>> {
    use ibverbs_sys as verbs;

    let (mut count, mut mtus) = (0, None);
    // SAFETY: the list holds `count` devices with terminated names until it is freed, a context
    // is used only between its opening and closing, and zeros are valid port attributes.
    unsafe {
        let list = verbs::ibv_get_device_list(&raw mut count);
        if list.is_null() {
            return None;
        }
        let listed = std::slice::from_raw_parts(list, count as usize).iter().find(|&&listed| {
            std::ffi::CStr::from_ptr(verbs::ibv_get_device_name(listed)).to_bytes()
                == name.as_bytes()
        });
        let context = listed.map(|&listed| verbs::ibv_open_device(listed));
        if let Some(context) = context.filter(|context| !context.is_null()) {
            let mtu = |&port| {
                let mut attributes: verbs::ibv_port_attr = std::mem::zeroed();
                let status = verbs::ibv_query_port(context, port, (&raw mut attributes).cast());
                128_u32.checked_shl(attributes.active_mtu).filter(|_| status == 0)
            };
            mtus = Some(ports.iter().map(mtu).collect());
            verbs::ibv_close_device(context);
        }
        verbs::ibv_free_device_list(list);
    }
    mtus
}
