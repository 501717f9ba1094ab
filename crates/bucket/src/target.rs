//! Where a bucket is, and how it is reached.

use std::fmt;
use std::io::{Error, Result};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use gpuledger_api::client::is_loopback;
use gpuledger_core::Invalid;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

const RETRIES_MAX: usize = 4;
const REQUEST_TIME: Duration = Duration::from_secs(120);

/// The folder or bucket that holds backups.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// The path is absolute.
    Folder(PathBuf),
    S3 {
        bucket: String,
        prefix: Path,
    },
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let folder =
            |path: &str| std::path::absolute(path).ok().map(|path| Self::Folder(path.components().collect()));
        let in_s3 = |rest: &str| {
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            let is_name = bucket.len() >= 3
                && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
            is_name.then_some(Self::S3 { bucket: bucket.to_owned(), prefix: Path::parse(prefix).ok()? })
        };
        let target = match text.split_once("://") {
            _ if text.contains(char::is_control) => None,
            // These are slips, and each would make a folder of that name.
            None if text.starts_with("s3:") || text.starts_with('~') => None,
            None => folder(text),
            Some(("file", path)) => folder(path),
            Some(("s3", rest)) => in_s3(rest),
            Some(_) => None,
        };
        target.ok_or_else(|| {
            Invalid::new("it is not a folder or a bucket", "write a path with no ~, or s3://BUCKET/PREFIX")
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(f, "{}", path.display()),
            Self::S3 { bucket, prefix } => {
                f.write_str(format!("s3://{bucket}/{prefix}").trim_end_matches('/'))
            }
        }
    }
}

/// The first of `names` that is set. A secret from a file often ends in a line break.
fn variable(names: &[&str]) -> Result<Option<String>> {
    let value = |name| {
        let value = std::env::var(name).ok()?.trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    };
    match names.iter().find_map(value) {
        Some((name, value)) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(Error::other(format!("{name} has a space or a character that is not ASCII; set it again")))
        }
        found => Ok(found.map(|(_, value)| value)),
    }
}

fn is_on(name: &str) -> Result<bool> {
    Ok(variable(&[name])?.is_some_and(|value| value.eq_ignore_ascii_case("true")))
}

impl Target {
    /// Whether backups could go there, as far as can be told without making or calling anything.
    pub fn check(&self) -> Result<()> {
        let Self::Folder(path) = self else { return self.store().map(drop) };
        if path.ancestors().any(|ancestor| ancestor.is_file()) {
            Err(Error::other(format!("{self} cannot be a folder, since a file is in the way; give another")))
        } else if path
            .ancestors()
            .any(|ancestor| ancestor.join("FORMAT").exists() && ancestor.join("journal").exists())
        {
            Err(Error::other(format!("{self} is within a ledger's own folder; give another")))
        } else {
            Ok(())
        }
    }

    /// Sets up the client, without making any request.
    pub(crate) fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Folder(path) if !path.is_dir() => {
                Err(Error::other(format!("there is no folder {self}; check the path")))
            }
            Self::Folder(path) => Ok(Arc::new(
                LocalFileSystem::new_with_prefix(path)?.with_fsync(true).with_automatic_cleanup(true),
            )),
            Self::S3 { bucket, prefix } => {
                Ok(Arc::new(PrefixStore::new(self.s3(bucket)?.build()?, prefix.clone())))
            }
        }
    }

    /// Credentials are always given, so that the library never asks a metadata service for some.
    fn with_credentials(&self, builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
        let given = |required: [&str; 2], optional: &[&str]| -> Result<Option<AmazonS3Builder>> {
            let mut builder = builder.clone();
            for name in required.iter().chain(optional) {
                match variable(&[name])? {
                    Some(value) => builder = builder.with_config(name.to_lowercase().parse()?, value),
                    None if required.contains(name) => return Ok(None),
                    None => {}
                }
            }
            Ok(Some(builder))
        };
        let keys = given(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], &["AWS_SESSION_TOKEN"])?;
        let web_identity = given(
            ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
            &["AWS_ROLE_SESSION_NAME", "AWS_ENDPOINT_URL_STS"],
        )?;
        keys.or(web_identity).ok_or_else(|| {
            Error::other(format!(
                "{self} needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN"
            ))
        })
    }

    fn s3(&self, bucket: &str) -> Result<AmazonS3Builder> {
        let is_virtual_hosted = is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")?;
        let builder = self
            .with_credentials(AmazonS3Builder::new())?
            .with_bucket_name(bucket)
            .with_virtual_hosted_style_request(is_virtual_hosted)
            .with_region(variable(&["AWS_REGION", "AWS_DEFAULT_REGION"])?.unwrap_or("us-east-1".to_owned()))
            .with_retry(RetryConfig { max_retries: RETRIES_MAX, ..RetryConfig::default() })
            .with_client_options(ClientOptions::new().with_timeout(REQUEST_TIME));
        let Some(mut endpoint) = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])? else {
            return Ok(builder);
        };

        let url = reqwest::Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::other("AWS_ENDPOINT_URL is not a URL; write it as https://HOST:PORT"))?;
        let may_be_plain = url.host_str().is_some_and(is_loopback) || is_on("AWS_ALLOW_HTTP")?;
        if url.scheme() == "http" && !may_be_plain {
            return Err(Error::other(
                "AWS_ENDPOINT_URL would carry the ledger in the clear; write it with https://, or set AWS_ALLOW_HTTP=true",
            ));
        }
        // The library wants the bucket in the host's name already.
        if is_virtual_hosted && !url.host_str().is_some_and(|host| host.starts_with(&format!("{bucket}."))) {
            endpoint = endpoint.trim_end_matches('/').replacen("://", &format!("://{bucket}."), 1);
        }
        Ok(builder.with_endpoint(endpoint).with_allow_http(may_be_plain))
    }
}
