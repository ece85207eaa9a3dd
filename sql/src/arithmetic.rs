//! Makes SQL's numbers follow the same laws as `where`. In stock DataFusion, ints wrap around
//! silently and -0.0 differs from 0.0.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, Datum},
        compute::kernels::numeric,
        datatypes::DataType,
        error::ArrowError,
    },
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    error::Result,
    logical_expr::{
        Between, BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Volatility,
        create_udf, expr::InList, expr_rewriter::NamePreserver, lit, utils::merge_schema,
    },
    optimizer::AnalyzerRule,
    scalar::ScalarValue,
};

/// Runs after type coercion, so both sides of an operator have one type.
#[derive(Debug)]
pub struct ExactArithmetic;

impl AnalyzerRule for ExactArithmetic {
    fn name(&self) -> &str {
        "exact_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let (mut schema, names) = (None, NamePreserver::new(&node));
            let inputs: Vec<LogicalPlan> = node.inputs().into_iter().cloned().collect();
            let mut type_of =
                |expr: &Expr| {
                    expr.get_type(schema.get_or_insert_with(|| -> DFSchema {
                        merge_schema(&inputs.iter().collect::<Vec<_>>())
                    }))
                    .ok()
                };
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr
                    .transform_down(|expr| Ok(rewrite(expr, &mut type_of)))?
                    .update_data(|expr| name.restore(expr)))
            })
        })?;
        Ok(rewritten.data)
    }
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn checked(name: &str, kernel: Kernel, data_type: DataType, operands: Vec<Expr>) -> Expr {
    let body = move |operands: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(operands)?;
        Ok(kernel(&arrays[0], &arrays[1])?.into())
    };
    create_udf(name, vec![data_type.clone(); 2], data_type, Volatility::Immutable, Arc::new(body))
        .call(operands)
}

/// Whether an expression is a literal other than zero, with which a zero's sign cannot matter.
fn is_nonzero(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(cast) => is_nonzero(&cast.expr),
        Expr::Literal(value, _) => {
            !matches!(value.cast_to(&DataType::Float64), Ok(ScalarValue::Float64(Some(0.0))))
        }
        _ => false,
    }
}

fn rewrite(mut expr: Expr, type_of: &mut impl FnMut(&Expr) -> Option<DataType>) -> Transformed<Expr> {
    use Operator::*;
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right }) => {
            // The right side first: in a chain it is the short one.
            let Some(data_type) =
                type_of(right).filter(|right| right.is_integer() && type_of(left).as_ref() == Some(right))
            else {
                return Transformed::no(expr);
            };
            let (name, kernel): (_, Kernel) = match op {
                Plus => ("add", numeric::add),
                Minus => ("subtract", numeric::sub),
                _ => ("multiply", numeric::mul),
            };
            return Transformed::yes(checked(
                name,
                kernel,
                data_type,
                vec![std::mem::take(left), std::mem::take(right)],
            ));
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(InList { expr, list, .. }) => std::iter::once(&mut **expr).chain(list).collect(),
        _ => return Transformed::no(expr),
    };
    let mut unknown: Vec<_> = operands.into_iter().filter(|operand| !is_nonzero(operand)).collect();
    if unknown.len() < 2 || type_of(unknown[1]) != Some(DataType::Float64) {
        return Transformed::no(expr);
    }
    // Adding zero turns -0.0 into 0.0.
    unknown.iter_mut().for_each(|operand| **operand = std::mem::take(*operand) + lit(0.0));
    Transformed::yes(expr)
}
