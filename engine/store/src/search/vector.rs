//! A vector, the hash that versions know it by, and the space that a brain's vectors share.

use std::{fmt, sync::Arc};

use arrow::datatypes::ToByteSlice;
use brainlake_sql::{Error, Result, Value, Version, limits, system};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

/// The 128-bit hash of a vector's floats. As text it is 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VectorId([u64; 2]);

impl VectorId {
    pub(super) const BYTES: usize = 16;

    pub(super) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        u128::from_be_bytes(bytes).into()
    }

    pub(super) fn to_bytes(self) -> [u8; Self::BYTES] {
        (u128::from(self.0[0]) << 64 | u128::from(self.0[1])).to_be_bytes()
    }

    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self::from)
    }

    /// The vector that a version has.
    pub fn of(version: &Version) -> Option<Self> {
        Self::parse(version.text(system::VECTOR)?)
    }
}

impl From<u128> for VectorId {
    fn from(hash: u128) -> Self {
        Self([(hash >> 64) as u64, hash as u64])
    }
}

impl fmt::Display for VectorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:016x}", self.0[0], self.0[1])
    }
}

/// One or more finite 32-bit floats.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    id: VectorId,
    values: Arc<[f32]>,
}

impl Vector {
    /// Refuses no values, too many, NaN and infinity.
    pub fn new(values: impl Into<Arc<[f32]>>) -> Result<Self> {
        let values = values.into();
        Self::check(&values).map(|id| Self { id, values })
    }

    pub(super) fn check(values: &[f32]) -> Result<VectorId> {
        limits::VECTOR.check(values.len())?;
        if values.is_empty() {
            return Err(Error::argument("the vector is empty", "give at least one number, or no vector"));
        }
        match values.iter().position(|value| !value.is_finite()) {
            Some(at) => Err(Self::refuse(at, &values[at].to_string())),
            None => Ok(xxh3_128(values.to_byte_slice()).into()),
        }
    }

    fn refuse(at: usize, shown: &str) -> Error {
        let message = format!("item {at} of the vector is {shown}");
        Error::argument(message, "give finite numbers that fit in 32-bit floats")
    }

    /// Reads a list of numbers.
    pub fn parse(value: &Value) -> Result<Self> {
        let Value::List(items) = value else {
            return Err(Error::argument(
                format!("{} is not a vector", value.brief()),
                "give a list of numbers",
            ));
        };
        let number = |(at, item): (usize, &Value)| match item.as_f64() {
            Some(number) => Ok(number as f32),
            None if item.is_null() => Err(Self::refuse(at, "null or NaN")),
            None => Err(Self::refuse(at, &item.brief())),
        };
        Self::new(items.iter().enumerate().map(number).collect::<Result<Vec<_>>>()?)
    }

    /// Reads floats that were stored.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self { id: xxh3_128(bytes).into(), values: floats(bytes).collect() }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.values.to_byte_slice()
    }

    /// What versions know it by.
    pub fn id(&self) -> VectorId {
        self.id
    }

    /// The floats.
    pub fn values(&self) -> &[f32] {
        &self.values
    }
}

impl Serialize for Vector {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.values.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Vector {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::new(Vec::<f32>::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}

pub(super) fn floats(bytes: &[u8]) -> impl ExactSizeIterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|float| f32::from_le_bytes(*float))
}

/// In 64 bits no product of two of these floats overflows or vanishes. The order of the sums is
/// fixed, so every processor gives the same result.
fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    let mut add = |a: &[f32], b: &[f32]| {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += f64::from(*a) * f64::from(*b))
    };
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    sums.iter().sum()
}

pub(super) fn norm(values: &[f32]) -> f64 {
    dot(values, values).sqrt()
}

/// The cosine similarity, or 0 with a zero vector. It is rounded to 12 places, so that vectors of
/// one direction tie whatever their lengths.
pub(super) fn cosine(query: &[f32], query_norm: f64, other: &[f32]) -> f64 {
    let norms = query_norm * norm(other);
    // Adding zero turns -0.0 into 0.0.
    if norms == 0.0 { 0.0 } else { (dot(query, other) / norms * 1e12).round() / 1e12 + 0.0 }
}

/// The model that embeds a brain's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelRecord {
    /// A hub name or a folder. A caller's function has none.
    pub name: Option<String>,
    /// The start of its vector for one fixed text, which tells a model that goes by two names.
    pub fingerprint: Vec<f32>,
}

impl ModelRecord {
    /// Refuses another model.
    pub fn check(&self, other: &Self) -> Result<()> {
        let same = self.fingerprint.len() == other.fingerprint.len()
            && self.fingerprint.iter().zip(&other.fingerprint).all(|(a, b)| (a - b).abs() < 1e-3);
        if same { Ok(()) } else { Err(self.refuse(other.name.as_deref())) }
    }

    /// The refusal of any other model.
    pub fn refuse(&self, other: Option<&str>) -> Error {
        let [ours, other] = [self.name.as_deref(), other]
            .map(|name| name.map_or("a function".into(), |name| format!("{name:?}")));
        let message =
            format!("this brain's text is embedded by {ours}, and the embedder {other} is another model");
        Error::argument(message, "open it with the embedder that it was written with")
            .with("model", self.name.clone())
    }
}

/// What all of a brain's vectors have in common. The first commit with a vector sets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub dimension: usize,
    /// None until the brain has embedded some text itself.
    pub model: Option<ModelRecord>,
}

impl Space {
    pub fn check_dimension(&self, dimension: usize) -> Result<()> {
        if dimension == self.dimension {
            return Ok(());
        }
        let message =
            format!("the vector has {dimension} dimensions, and this brain's have {}", self.dimension);
        let error = Error::argument(message, "use one model for all of a brain's vectors");
        Err(error.with("expected", self.dimension as i64).with("actual", dimension as i64))
    }

    /// Checks that vectors of this space may join a brain's, and gives it if the brain's changes.
    pub fn joining(self, current: Option<&Self>) -> Result<Option<Self>> {
        let Some(current) = current else { return Ok(Some(self)) };
        current.model.iter().zip(&self.model).try_for_each(|(ours, theirs)| ours.check(theirs))?;
        current.check_dimension(self.dimension)?;
        Ok((current.model.is_none() && self.model.is_some()).then_some(self))
    }
}
