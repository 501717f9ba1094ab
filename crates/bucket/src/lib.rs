//! A folder or an S3-compatible bucket, behind calls that block. An object is there whole or not at all.
//!
//! Internal to gpuledger.
#![forbid(unsafe_code)]

mod target;

use std::collections::HashMap;
use std::io::{Error, ErrorKind, Read, Result, Write};
use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutMode};
use tokio::runtime::{Builder, Runtime};

pub use target::Target;

/// How much of an object is in memory at a time.
pub const PART_BYTES: u64 = 16 << 20;

/// Calls run on a runtime of their own, so that any thread may wait for one.
static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("bucket").enable_all().build()
});

/// An open [`Target`].
#[derive(Debug, Clone)]
pub struct Bucket {
    target: Target,
    store: Arc<dyn ObjectStore>,
    /// How long one call may take, with all its retries.
    patience: Duration,
}

/// Reads the next `length` bytes.
pub fn read_part(source: &mut dyn Read, length: u64) -> Result<Vec<u8>> {
    let mut part = vec![0; length as usize];
    source.read_exact(&mut part).map(|()| part)
}

impl Bucket {
    pub fn open(target: &Target) -> Result<Self> {
        Ok(Self { target: target.clone(), store: target.store()?, patience: Duration::MAX })
    }

    /// Makes a folder that is not there, for its owner alone. A bucket must exist.
    pub fn create(target: &Target) -> Result<Self> {
        target.check()?;
        if let Target::Folder(path) = target {
            gpuledger_frames::create_folder(path).map_err(Error::other)?;
        }
        Self::open(target)
    }

    /// The same bucket, with calls that fail once they have taken `patience`.
    pub fn within(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Runs `work` on the object `name`, and waits for it.
    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T> {
        let (done, outcome) = sync_channel(1);
        let work = work(self.store.clone(), name.into());
        let runtime = RUNTIME.as_ref().map_err(|error| Error::other(error.to_string()))?;
        let task = runtime.spawn(async move { done.send(work.await).is_ok() });
        let answer = outcome.recv_timeout(self.patience).map_err(|_| {
            task.abort();
            Error::new(ErrorKind::TimedOut, format!("{}/{name}: there is no answer", self.target))
        })?;
        answer.map_err(|error| self.io_error(name, error))
    }

    fn io_error(&self, name: &str, error: object_store::Error) -> Error {
        let (kind, problem) = match error {
            object_store::Error::NotFound { .. } => (ErrorKind::NotFound, "it is not there".to_owned()),
            object_store::Error::AlreadyExists { .. } => {
                (ErrorKind::AlreadyExists, "it is there already".to_owned())
            }
            other if other.to_string().contains("403 Forbidden") => (
                ErrorKind::PermissionDenied,
                format!("it is forbidden, so check the AWS_* credentials and their rights: {other}"),
            ),
            other => (ErrorKind::Other, other.to_string()),
        };
        Error::new(kind, format!("{}/{name}: {problem}", self.target))
    }

    /// The whole name and the length of each object under `folder`.
    pub fn list(&self, folder: &str) -> Result<HashMap<String, u64>> {
        self.call(folder, async |store, path| {
            store.list(Some(&path)).map_ok(|object| (object.location.into(), object.size)).try_collect().await
        })
    }

    pub fn length(&self, name: &str) -> Result<u64> {
        self.call(name, async |store, path| Ok(store.head(&path).await?.size))
    }

    pub fn read(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        self.call(name, async |store, path| Ok(store.get_range(&path, range).await?.into()))
    }

    /// Reads an object that is known to be small.
    pub fn read_whole(&self, name: &str) -> Result<Vec<u8>> {
        self.call(name, async |store, path| Ok(store.get(&path).await?.bytes().await?.into()))
    }

    /// Writes the first `length` bytes of an object to `sink`, however many they are.
    pub fn download(&self, name: &str, length: u64, sink: &mut dyn Write) -> Result<()> {
        for start in (0..length).step_by(PART_BYTES as usize) {
            sink.write_all(&self.read(name, start..length.min(start + PART_BYTES))?)?;
        }
        Ok(())
    }

    pub fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.call(name, async |store, path| store.put(&path, content.into()).await.map(drop))
    }

    /// Of two writers of one name, the second fails with [`ErrorKind::AlreadyExists`].
    pub fn write_new(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.call(name, async |store, path| {
            store.put_opts(&path, content.into(), PutMode::Create.into()).await.map(drop)
        })
    }

    /// Writes the next `length` bytes of `source`, however many they are.
    pub fn copy(&self, name: &str, source: &mut dyn Read, length: u64) -> Result<()> {
        if length <= PART_BYTES {
            return self.write(name, read_part(source, length)?);
        }
        let mut upload: Box<dyn MultipartUpload> =
            self.call(name, async |store, path| store.put_multipart(&path).await)?;
        let sent = (0..length).step_by(PART_BYTES as usize).try_for_each(|start| {
            let part = read_part(source, PART_BYTES.min(length - start))?;
            self.call(name, |_, _| upload.put_part(part.into()))
        });
        let is_whole = sent.is_ok();
        let ended =
            self.call(
                name,
                async move |_, _| {
                    if is_whole { upload.complete().await.map(drop) } else { upload.abort().await }
                },
            );
        sent.and(ended)
    }

    /// It is no error if the object is not there.
    pub fn delete(&self, name: &str) -> Result<()> {
        match self.call(name, async |store, path| store.delete(&path).await) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}
