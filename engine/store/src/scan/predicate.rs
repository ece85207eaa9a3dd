//! Running a DataFusion filter on pages. A test of one dictionary column is evaluated once for
//! each distinct value, and then only looked up by code.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray, UInt32Array, new_null_array},
    buffer::BooleanBuffer,
    datatypes::DataType,
};
use brainlake_sql::{Error, Expr, Inputs, Result};
use datafusion::{
    logical_expr::Operator,
    physical_expr::expressions::{BinaryExpr, Literal},
    physical_expr_common::physical_expr::is_volatile,
    scalar::ScalarValue,
};
use parking_lot::Mutex;

use super::{Page, pages::Bound, span::Selection};
use crate::columns::{Rows, pack};

/// When fewer than one row in this many is left, they are picked out before the next test.
const SPARSE: usize = 16;

/// Which rows are true. Null is not.
pub(super) fn truth(verdicts: &ArrayRef) -> Result<BooleanBuffer> {
    if *verdicts.data_type() == DataType::Null {
        return Ok(BooleanBuffer::new_unset(verdicts.len()));
    }
    let verdicts = verdicts.as_boolean_opt().ok_or_else(|| Error::internal("a filter is not boolean"))?;
    Ok(verdicts.nulls().map_or_else(|| verdicts.values().clone(), |set| verdicts.values() & set.inner()))
}

/// A test's verdict on each value of a dictionary.
pub(super) struct Verdicts {
    codes: Codes,
    on_null: bool,
}

enum Codes {
    All,
    /// So many codes from a first one. In a sorted dictionary, equalities and ranges are such.
    Run(u32, u32),
    Scattered(Vec<bool>),
}

impl Verdicts {
    fn new(test: &Bound, dictionary: &StringArray) -> Result<Self> {
        let passing = truth(&test.apply(vec![Arc::new(dictionary.clone())], dictionary.len())?)?;
        let codes = match passing.set_slices().take(2).collect::<Vec<_>>()[..] {
            [] => Codes::Run(0, 0),
            [(0, end)] if end == dictionary.len() => Codes::All,
            [(start, end)] => Codes::Run(start as u32, (end - start) as u32),
            _ => Codes::Scattered(passing.iter().collect()),
        };
        Ok(Self {
            codes,
            on_null: truth(&test.apply(vec![new_null_array(&DataType::Utf8, 1)], 1)?)?.value(0),
        })
    }

    fn of(&self, codes: &UInt32Array) -> BooleanBuffer {
        let bits = match &self.codes {
            Codes::All => BooleanBuffer::new_set(codes.len()),
            Codes::Run(_, 0) => BooleanBuffer::new_unset(codes.len()),
            &Codes::Run(first, count) => pack(codes.values(), |code| code.wrapping_sub(first) < count),
            Codes::Scattered(passing) => {
                pack(codes.values(), |code| passing.get(code as usize) == Some(&true))
            }
        };
        match codes.nulls() {
            Some(set) if self.on_null => &bits | &!set.inner(),
            Some(set) => &bits & set.inner(),
            None => bits,
        }
    }
}

/// The verdicts for each dictionary met, or none where the test fails on one of its values.
type Known = Mutex<Vec<(Arc<StringArray>, Option<Arc<Verdicts>>)>>;

pub(super) enum Predicate {
    All(Vec<Self>),
    Any(Vec<Self>),
    /// True where the inner is false or null.
    Not(Box<Self>),
    Test(Bound, Known),
}

fn is_true(expr: &Expr) -> bool {
    expr.downcast_ref::<Literal>().is_some_and(|literal| *literal.value() == ScalarValue::Boolean(Some(true)))
}

impl Predicate {
    pub(super) fn new(expr: &Expr, inputs: &Inputs) -> Result<Self> {
        let both = |binary: &BinaryExpr| {
            [binary.left(), binary.right()]
                .into_iter()
                .map(|side| Self::new(side, inputs))
                .collect::<Result<_>>()
        };
        Ok(match expr.downcast_ref::<BinaryExpr>().map(|binary| (binary, binary.op())) {
            Some((binary, Operator::And)) => Self::All(both(binary)?),
            Some((binary, Operator::Or)) => Self::Any(both(binary)?),
            Some((binary, Operator::IsDistinctFrom)) if is_true(binary.right()) => {
                Self::Not(Box::new(Self::new(binary.left(), inputs)?))
            }
            _ if is_true(expr) => Self::All(Vec::new()),
            _ => Self::Test(Bound::new(expr, inputs)?, Known::default()),
        })
    }

    pub(super) fn filter(&self, page: &Page<'_>, mut selection: Selection) -> Result<Rows> {
        self.narrow(page, &mut selection)?;
        Ok(selection.rows())
    }

    pub(super) fn narrow(&self, page: &Page<'_>, selection: &mut Selection) -> Result<()> {
        let count = selection.count();
        if count == 0 {
            return Ok(());
        }
        let passing = |part: &Self, mask: Option<BooleanBuffer>| {
            let mut own = Selection { range: selection.range.clone(), mask };
            part.narrow(page, &mut own)
                .map(|()| own.mask.unwrap_or_else(|| BooleanBuffer::new_set(own.range.len())))
        };
        let bits = match self {
            Self::All(parts) => return parts.iter().try_for_each(|part| part.narrow(page, selection)),
            Self::Not(inner) => !&passing(inner, selection.mask.clone())?,
            Self::Any(parts) => {
                // Each part sees only the rows that are still out, as SQL's OR leads people to expect.
                let mut out = passing(&Self::All(Vec::new()), selection.mask.clone())?;
                for part in parts {
                    out = &out & &!&passing(part, Some(out.clone()))?;
                }
                !&out
            }
            Self::Test(test, known) => evaluate(test, known, page, selection, count)?,
        };
        selection.keep(bits);
        Ok(())
    }
}

/// The verdicts on a selection's range. Those on rows outside the selection mean nothing.
fn evaluate(
    test: &Bound,
    known: &Known,
    page: &Page<'_>,
    selection: &Selection,
    count: usize,
) -> Result<BooleanBuffer> {
    let range = &selection.range;
    if let [input] = &test.inputs[..]
        && !is_volatile(&test.expr)
        && let Some((codes, dictionary)) = page.codes(input)?
    {
        let mut known = known.lock();
        let mut at = known.iter().position(|(other, _)| Arc::ptr_eq(other, dictionary));
        if at.is_none() && count * page.run_rows() >= dictionary.len() * codes.len() {
            at = Some(known.len());
            known.push((Arc::clone(dictionary), Verdicts::new(test, dictionary).ok().map(Arc::new)));
        }
        if let Some(verdicts) = at.and_then(|at| known[at].1.clone()) {
            drop(known);
            return Ok(verdicts.of(&codes.slice(range.start, range.len())));
        }
    }
    if count * SPARSE >= range.len() {
        match test.evaluate(page, &Rows::Range(range.clone())) {
            // A row that is not selected, such as an old version, must not be able to fail a query.
            Err(_) if count < range.len() => {}
            verdicts => return truth(&verdicts?),
        }
    }
    let rows = selection.rows();
    let mut words = vec![0u64; range.len().div_ceil(64)];
    for row in truth(&test.evaluate(page, &rows)?)?.set_indices().map(|at| rows.at(at) - range.start) {
        words[row / 64] |= 1 << (row % 64);
    }
    Ok(BooleanBuffer::new(words.into(), 0, range.len()))
}
