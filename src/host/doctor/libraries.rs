//! What only the transports' libraries can tell.

pub fn psm2_loads() -> bool {
    // SAFETY: the library's initialisers only read the environment, and nothing in it is called.
    // It stays loaded, since it may have registered exit handlers.
    unsafe { libloading::Library::new("libpsm2.so.2") }.map(std::mem::forget).is_ok()
}

/// Adds the ports' MTUs, or notes that libibverbs has no driver for the device.
#[cfg(feature = "verbs")]
pub fn ask_verbs(device: &mut super::rdma::Device) {
    use ibverbs_sys as verbs;

    if device.obstacle.is_some() {
        return;
    }
    device.obstacle = Some(super::rdma::Obstacle::NoProvider);
    let mut count = 0;
    // SAFETY: the list holds `count` devices with terminated names until it is freed, a context
    // is used only between its opening and closing, and zeros are valid port attributes.
    unsafe {
        let list = verbs::ibv_get_device_list(&raw mut count);
        if list.is_null() {
            return;
        }
        let listed = std::slice::from_raw_parts(list, count as usize).iter().find(|&&listed| {
            std::ffi::CStr::from_ptr(verbs::ibv_get_device_name(listed)).to_bytes()
                == device.name.as_bytes()
        });
        let context = listed.map(|&listed| verbs::ibv_open_device(listed));
        if let Some(context) = context.filter(|context| !context.is_null()) {
            device.obstacle = None;
            for port in &mut device.ports {
                let mut attributes: verbs::ibv_port_attr = std::mem::zeroed();
                if verbs::ibv_query_port(context, port.number, (&raw mut attributes).cast()) == 0 {
                    port.mtu = 128_u32.checked_shl(attributes.active_mtu);
                }
            }
            verbs::ibv_close_device(context);
        }
        verbs::ibv_free_device_list(list);
    }
}
