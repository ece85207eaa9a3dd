//! What a bucket's errors mean.

use brainlake_sql::{Error, ErrorKind};

use super::{
    failed,
    s3::{Bucket, NO_CREDENTIALS},
    wire,
};

/// The texts of a failure and its causes. object_store keeps their types private. The outer ones
/// quote the URL, which may hold any word, so each is known only by how it starts.
struct Causes(Vec<String>);

impl Causes {
    fn after(&self, start: &str) -> Option<&str> {
        self.0.iter().find_map(|text| text.strip_prefix(start))
    }

    /// The status of the reply, or zero, and its code. A success can hold an error too.
    fn reply(&self) -> (u16, &str) {
        let refused = self.after("Server returned non-2xx status code: ");
        let status = refused.and_then(|text| text.get(..3)?.parse().ok());
        let of_key =
            self.after("DeleteObjects request failed for key ").and_then(|text| text.rsplit_once("(code: "));
        let body = refused.or(self.after("Server returned error response: "));
        let code = body.and_then(wire::code).or(of_key.map(|(_, code)| code.trim_end_matches(')')));
        (status.unwrap_or_default(), code.unwrap_or_default())
    }
}

impl Bucket {
    /// The error that a failure means, or none where the file is simply missing or already there.
    pub(super) fn explain(&self, path: &str, cause: &object_store::Error) -> Option<Error> {
        use object_store::Error::{AlreadyExists, NotFound, NotImplemented};
        let causes = std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
        let (causes, text) = (Causes(causes.map(ToString::to_string).collect()), cause.to_string());
        let root = causes.0.last().filter(|root| !text.contains(*root)).map_or("", String::as_str);
        let (told, (status, code)) = (self.redact(&format!("{text} {root}")), causes.reply());
        let elsewhere = ("is in another region", "set aws_region to the bucket's region");
        let (what, help) = match (cause, status, code) {
            (.., "NoSuchBucket") => {
                let message = format!("there is no bucket {:?}", self.name);
                let help = "create it, or check its name and the endpoint";
                return Some(
                    Error::new(ErrorKind::StoreNotFound, message, help).with("url", self.to_string()),
                );
            }
            (NotFound { .. } | AlreadyExists { .. }, ..) => return None,
            (_, 301..=303 | 307 | 308, _)
            | (.., "AuthorizationHeaderMalformed" | "InvalidRegion" | "IllegalLocationConstraintException") => {
                elsewhere
            }
            _ if causes.after("Received redirect").is_some() => elsewhere,
            _ if causes.after(NO_CREDENTIALS).is_some() => (
                "needs credentials",
                "give them in storage_options, the AWS_ variables or a profile, or set aws_skip_signature for a public bucket",
            ),
            (.., "InvalidObjectState") => (
                "has archived a file",
                "restore it from the archive, and exempt the brain from that lifecycle rule",
            ),
            (.., "RequestTimeTooSkewed") => ("refused the request's time", "set this machine's clock"),
            (_, 401 | 403, _) | (.., "AccessDenied" | "ExpiredToken" | "InvalidToken") => (
                "denied access",
                "check the credentials: reading needs get and list, and writing put and delete as well",
            ),
            _ if causes.after("builder error").or(causes.after("URL scheme is not allowed")).is_some() => {
                ("cannot be asked", "for an http:// endpoint, set allow_http")
            }
            (NotImplemented { .. }, ..) | (_, 501, _) => {
                ("lacks a request that a brain needs", "use a store that supports If-None-Match on PUT")
            }
            (_, 400 | 405 | 411 | 413 | 414, _) => {
                ("refused the request", "check storage_options, the URL and the store's own limits")
            }
            _ => {
                // A gateway that gives up may have passed the request on, to take effect later.
                let answered = !matches!(status, 0 | 502 | 504);
                return Some(failed(format_args!("{self}/{path}"), told).with("answered", answered));
            }
        };
        let refusal = Error::new(ErrorKind::Storage, format!("{self} {what}: {told}"), help);
        Some(refusal.with("file", path).with("answered", true))
    }
}
