//! Reaching a bucket: its options and its credentials.
//!
//! Options beat the environment, which beats the AWS profile. No secret leaves this module.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_config::{
    BehaviorVersion, Region,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use brainlake_sql::{Error, Result, limits};
use object_store::{
    BackoffConfig, ClientConfigKey, CredentialProvider, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential},
    path::Path,
};

use super::{failed, wire};
use crate::runtime;

/// The options that say where the bucket is, and give no access to it.
const PUBLIC: [Key; 7] = [
    Key::Endpoint,
    Key::S3Endpoint,
    Key::Region,
    Key::DefaultRegion,
    Key::VirtualHostedStyleRequest,
    Key::SkipSignature,
    Key::Client(ClientConfigKey::AllowHttp),
];

const PROFILE: &str = "aws_profile";
const MAX_RETRIES: &str = "max_retries";
const RETRY_TIMEOUT: &str = "retry_timeout";

#[derive(Clone, PartialEq, Eq)]
pub struct Bucket {
    pub(super) name: String,
    pub(super) prefix: Path,
    options: BTreeMap<String, String>,
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/'))
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn bad_option(key: &str, why: &str) -> Error {
    Error::argument(
        format!("the storage option {key:?} {why}"),
        "use object_store's keys, such as aws_endpoint, aws_region, aws_access_key_id and allow_http",
    )
}

impl Bucket {
    /// Reads what follows `s3://`.
    pub(super) fn parse(rest: &str, options: &BTreeMap<String, String>) -> Result<Self> {
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        // What is wrong may be a key pasted into the URL, so the message does not repeat it.
        let wrong = |part: &str| {
            Error::argument(
                format!("the s3:// URL has no valid {part}"),
                "give s3://bucket/folder, with any credentials in storage_options",
            )
        };
        if name.is_empty()
            || rest.contains('?')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        {
            return Err(wrong("bucket name"));
        }
        limits::PREFIX.check(prefix.len())?;
        let canonical = |(key, value): (&String, &String)| match key.to_lowercase() {
            own if [PROFILE, MAX_RETRIES, RETRY_TIMEOUT].contains(&&*own) => Ok((own, value.clone())),
            other => match other.parse() {
                Ok(Key::Bucket) => Err(bad_option(key, "is given by the URL")),
                Ok(known) => Ok((Key::as_ref(&known).to_owned(), value.clone())),
                Err(_) => Err(bad_option(key, "is unknown")),
            },
        };
        Ok(Self {
            name: name.into(),
            prefix: Path::parse(prefix).map_err(|_| wrong("folder"))?,
            options: options.iter().map(canonical).collect::<Result<_>>()?,
        })
    }

    pub(super) fn options(&self, with_secrets: bool) -> BTreeMap<String, String> {
        let mut options = self.options.clone();
        options.retain(|key, _| {
            with_secrets || key == PROFILE || PUBLIC.iter().any(|public| public.as_ref() == key)
        });
        options
    }

    pub(super) fn shares_bucket_with(&self, other: &Self) -> bool {
        self.name == other.name && self.options == other.options
    }

    /// Directory buckets list in no order.
    pub(super) fn lists_in_order(&self) -> bool {
        !self.name.ends_with("--x-s3") && !self.name.ends_with("--xa-s3")
    }

    fn number(&self, key: &str, default: f64) -> Result<f64> {
        let read = |text: &String| {
            text.parse()
                .ok()
                .filter(|number| (0.0..1e9).contains(number))
                .ok_or_else(|| bad_option(key, "is not a number from 0 up"))
        };
        self.options.get(key).map_or(Ok(default), read)
    }

    pub(super) fn connect(&self) -> Result<Arc<dyn ObjectStore>> {
        let has = |key: Key| self.options.contains_key(key.as_ref());
        let profile = self.options.get(PROFILE);
        let mut builder = AmazonS3Builder::new();
        for (name, value) in std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        {
            // Keys from two sources must not mix, and an option must not lose to a more specific variable.
            match name
                .starts_with("AWS_")
                .then(|| name.to_lowercase().parse().ok())
                .flatten()
                .filter(|_| !value.is_empty())
            {
                Some(Key::AccessKeyId | Key::SecretAccessKey | Key::Token)
                    if has(Key::AccessKeyId) || profile.is_some() => {}
                Some(Key::S3Endpoint) if has(Key::Endpoint) => {}
                Some(key) => builder = builder.with_config(key, value),
                None => {}
            }
        }
        for (key, value) in &self.options {
            builder = key.parse().into_iter().fold(builder, |builder, key| builder.with_config(key, value));
        }
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(5),
            base: 2.0,
        };
        let retry = RetryConfig {
            backoff,
            max_retries: self.number(MAX_RETRIES, 6.0)? as usize,
            // Longer than the time limit, or a request that met it would never be sent again.
            retry_timeout: Duration::from_secs_f64(self.number(RETRY_TIMEOUT, 90.0)?),
        };
        let builder = runtime::block_on_io(self.complete(
            builder.with_bucket_name(&self.name).with_retry(retry).with_http_connector(wire::Connector),
            profile,
        ))?;
        check(&builder)?;
        let unusable = |cause: object_store::Error| {
            Error::argument(
                format!("the storage options cannot be used: {}", self.redact(&cause.to_string())),
                "correct storage_options or the AWS_ variables",
            )
        };
        Ok(Arc::new(runtime::block_on_io(async { builder.build().map_err(unusable) })?))
    }

    /// Fills in from the AWS profile, and the rest of the SDK's chain, whatever is still unknown.
    async fn complete(
        &self,
        mut builder: AmazonS3Builder,
        profile: Option<&String>,
    ) -> Result<AmazonS3Builder> {
        let get = |builder: &AmazonS3Builder, keys: &[Key]| {
            keys.iter().find_map(|key| builder.get_config_value(key))
        };
        let anonymous = get(&builder, &[Key::SkipSignature])
            .is_some_and(|skip| ["true", "1", "yes", "on", "y"].contains(&&*skip.to_lowercase()));
        let has_keys = anonymous || get(&builder, &[Key::AccessKeyId, Key::SecretAccessKey]).is_some();
        let (mut region, mut endpoint) =
            (get(&builder, &[Key::Region]), get(&builder, &[Key::S3Endpoint, Key::Endpoint]));
        if !has_keys || region.is_none() || endpoint.is_none() {
            if region.is_none() {
                let provider = profile
                    .into_iter()
                    .fold(ProfileFileRegionProvider::builder(), |builder, name| builder.profile_name(name))
                    .build();
                region = aws_config::meta::region::ProvideRegion::region(&provider)
                    .await
                    .map(|region| region.to_string());
            }
            // With a region given, loading asks no metadata service for one.
            let loader = aws_config::defaults(BehaviorVersion::latest())
                .region(Region::new(region.clone().unwrap_or_else(|| "us-east-1".into())));
            let loader = profile.into_iter().fold(loader, |loader, name| loader.profile_name(name));
            let config = if has_keys { loader.no_credentials() } else { loader }.load().await;
            // The SDK's chain would put keys in the environment before a profile that was asked for.
            let named = profile.map(|name| {
                SharedCredentialsProvider::new(
                    ProfileFileCredentialsProvider::builder()
                        .configure(&ProviderConfig::without_region().with_region(config.region().cloned()))
                        .profile_name(name)
                        .build(),
                )
            });
            if let Some(provider) = named
                .or(config.credentials_provider())
                .filter(|_| !has_keys && !self.options.contains_key(Key::RoleArn.as_ref()))
            {
                builder = builder.with_credentials(Arc::new(Chain {
                    provider,
                    profile: profile.cloned(),
                    held: Default::default(),
                }));
            }
            if let Some(url) = config.endpoint_url().filter(|_| endpoint.is_none()) {
                builder = builder.with_endpoint(endpoint.insert(url.into()).clone());
            }
        }
        if region.is_none() && endpoint.is_none() {
            let found = object_store::aws::resolve_bucket_region(&self.name, &Default::default()).await;
            region = Some(found.map_err(|cause| {
                failed(self, format!("its region is unknown, so give aws_region ({cause})"))
            })?);
        }
        Ok(region.into_iter().fold(builder, AmazonS3Builder::with_region))
    }

    /// A server's error can quote the request, keys and all, so only its code is kept.
    pub(super) fn redact(&self, text: &str) -> String {
        let code = wire::code(text);
        let end = ["<", "status code: "]
            .into_iter()
            .filter_map(|mark| text.find(mark).map(|at| if mark == "<" { at } else { at + mark.len() + 3 }))
            .min();
        let kept =
            format!("{} {}", end.and_then(|end| text.get(..end)).unwrap_or(text), code.unwrap_or_default());
        let public = self.options(false);
        let secrets =
            self.options.iter().filter(|(key, value)| !public.contains_key(*key) && value.len() >= 8);
        secrets.fold(kept.trim().to_owned(), |text, (_, secret)| text.replace(secret, "…"))
    }
}

/// Refuses what could not be put in a URL or a header.
fn check(builder: &AmazonS3Builder) -> Result<()> {
    for key in [Key::Endpoint, Key::S3Endpoint, Key::Region, Key::AccessKeyId, Key::Token] {
        let is_url = |text: &str| {
            url::Url::parse(text).is_ok_and(|url| {
                ["http", "https"].contains(&url.scheme())
                    && !url.authority().contains('@')
                    && url.query().is_none()
            })
        };
        let fits = |value: String| match key {
            _ if !value.chars().all(|c| c.is_ascii_graphic()) => false,
            Key::Endpoint | Key::S3Endpoint => {
                is_url(&value) && !value.contains(['<', '>', '`', '"', '{', '}', '|', '\\', '^', '#'])
            }
            Key::Region => value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
            _ => true,
        };
        if builder.get_config_value(&key).is_some_and(|value| !fits(value)) {
            return Err(Error::argument(
                format!("the value of {} is malformed", key.as_ref()),
                "remove stray spaces or line breaks; an endpoint is a plain http(s) URL, with no user or password",
            ));
        }
    }
    Ok(())
}

pub(super) const NO_CREDENTIALS: &str = "no AWS credentials were found";

/// The SDK's credential chain, with its last answer kept until shortly before it expires.
#[derive(Debug)]
struct Chain {
    provider: SharedCredentialsProvider,
    profile: Option<String>,
    held: tokio::sync::Mutex<Option<aws_credential_types::Credentials>>,
}

#[async_trait]
impl CredentialProvider for Chain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        let soon = runtime::world::wall_clock() + Duration::from_secs(120);
        let keys = match held.take().filter(|keys| keys.expiry().is_none_or(|expiry| expiry > soon)) {
            Some(keys) => keys,
            None => {
                self.provider.provide_credentials().await.map_err(|cause| object_store::Error::Generic {
                    store: "S3",
                    source: format!(
                        "{NO_CREDENTIALS}{} ({cause})",
                        self.profile
                            .as_ref()
                            .map_or(String::new(), |name| format!(" in the profile {name:?}"))
                    )
                    .into(),
                })?
            }
        };
        let keys = held.insert(keys);
        Ok(Arc::new(AwsCredential {
            key_id: keys.access_key_id().into(),
            secret_key: keys.secret_access_key().into(),
            token: keys.session_token().map(String::from),
        }))
    }
}
