//! The script that the double plays, read again whenever its file changes.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlReturn_enum_NVML_ERROR_DRIVER_NOT_LOADED as DRIVER_NOT_LOADED,
    nvmlReturn_enum_NVML_ERROR_GPU_IS_LOST as GPU_IS_LOST,
    nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED as NOT_SUPPORTED, nvmlReturn_t,
};

/// The environment variable that names the script's file.
pub const SCRIPT_VARIABLE: &str = "NVML_DOUBLE_SCRIPT";

/// A value, or the NVML error code that the call returns.
pub(crate) type Answer<T> = Result<T, nvmlReturn_t>;
type Fields = HashMap<String, String>;

static PATH: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os(SCRIPT_VARIABLE).map(PathBuf::from));
/// The script as last read, with a stamp that tells whether its file has changed.
static LAST_READ: Mutex<Option<([i64; 3], Arc<Script>)>> = Mutex::new(None);
/// A handle is a place in this list, so it follows its device when indexes shift.
static UUIDS: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(crate) struct Script {
    driver: Fields,
    /// The fields of each device. A MIG device also has the index of its GPU in this list.
    devices: Vec<(Option<usize>, Fields)>,
}

impl Script {
    fn parse(text: &str) -> Self {
        let mut script = Self::default();
        let mut gpu = None;
        for line in text.lines() {
            let fields = line
                .split(';')
                .filter_map(|part| part.split_once('='))
                .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
                .collect();
            match line.split(';').next().map(str::trim) {
                Some("driver") => script.driver = fields,
                Some("gpu") => {
                    gpu = Some(script.devices.len());
                    script.devices.push((None, fields));
                }
                Some("mig") => script.devices.push((gpu, fields)),
                _ => {}
            }
        }
        script
    }

    pub(crate) fn current() -> Answer<Arc<Self>> {
        let path = PATH.as_ref().ok_or(DRIVER_NOT_LOADED)?;
        let file = path.metadata().map_err(|_| DRIVER_NOT_LOADED)?;
        let stamp = [file.ino().cast_signed(), file.mtime_nsec(), file.len().cast_signed()];
        let mut last = LAST_READ.lock().unwrap_or_else(PoisonError::into_inner);
        let script = last.take().filter(|(read, _)| *read == stamp).map(|(_, script)| script);
        let script = script
            .unwrap_or_else(|| Arc::new(Self::parse(&std::fs::read_to_string(path).unwrap_or_default())));
        *last = Some((stamp, script.clone()));
        Ok(script)
    }

    fn position(&self, device: nvmlDevice_t) -> Answer<usize> {
        let uuids = UUIDS.lock().unwrap_or_else(PoisonError::into_inner);
        let uuid = uuids.get(device.addr().wrapping_sub(1));
        self.devices.iter().position(|(_, fields)| fields.get("uuid") == uuid).ok_or(GPU_IS_LOST)
    }

    /// The GPUs, or the MIG devices in one.
    pub(crate) fn devices_in(&self, parent: Option<nvmlDevice_t>) -> Answer<Vec<nvmlDevice_t>> {
        let parent = parent.map(|parent| self.position(parent)).transpose()?;
        let mut uuids = UUIDS.lock().unwrap_or_else(PoisonError::into_inner);
        let handle = |uuid: &String| {
            let known = uuids.iter().position(|known| known == uuid).unwrap_or_else(|| {
                uuids.push(uuid.clone());
                uuids.len() - 1
            });
            std::ptr::without_provenance_mut(known + 1)
        };
        let devices = self.devices.iter().filter(|(within, _)| *within == parent);
        Ok(devices.filter_map(|(_, fields)| fields.get("uuid")).map(handle).collect())
    }
}

/// A field of a device or, with none, of the driver. It blocks for as long as the script says `hang`.
pub(crate) fn field<T: FromStr>(device: Option<nvmlDevice_t>, key: &str) -> Answer<T> {
    loop {
        let script = Script::current()?;
        let own = match device {
            Some(device) => {
                let (_, fields) = &script.devices[script.position(device)?];
                fields
            }
            None => &script.driver,
        };
        let value = script.driver.get("all").or(own.get("all")).or(own.get(key)).ok_or(NOT_SUPPORTED)?;
        match value.strip_prefix('!') {
            Some(code) => return Err(code.parse().unwrap_or(NOT_SUPPORTED)),
            None if value == "hang" => std::thread::sleep(Duration::from_millis(20)),
            None if value == "stuck" => loop {
                std::thread::park()
            },
            None => return value.parse().map_err(|_| NOT_SUPPORTED),
        }
    }
}

/// The outcome of a call that works unless the script says otherwise.
pub(crate) fn allow(device: Option<nvmlDevice_t>, key: &str) -> Answer<()> {
    match field::<String>(device, key) {
        Ok(_) | Err(NOT_SUPPORTED) => Ok(()),
        Err(code) => Err(code),
    }
}

/// Appends to the file beside the script, for a test to see.
pub(crate) fn log(event: &str) {
    let file = PATH.as_ref().and_then(|path| {
        std::fs::File::options().create(true).append(true).open(path.with_extension("log")).ok()
    });
    if let Some(mut file) = file {
        let _ = file.write_all(format!("{event}\n").as_bytes());
    }
}
