//! Inserts many rows with few statements.

use sqlx::any::AnyArguments;
use sqlx::{Any, AnyConnection, AssertSqlSafe};

use super::database::Result;

pub type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

/// `into` is `table (column, …)`, and `bind` gives one row's values in that order.
pub async fn insert<T>(
    connection: &mut AnyConnection,
    into: &'static str,
    on_conflict: &'static str,
    mut rows: &[T],
    bind: impl for<'q> Fn(Query<'q>, &T) -> Query<'q>,
) -> Result<()> {
    let columns = into.split(',').count();
    while !rows.is_empty() {
        // Powers of two, so that few distinct statements need preparing.
        let chunk;
        (chunk, rows) = rows.split_at(1 << rows.len().min(64).ilog2());
        let places: Vec<String> =
            (1..=chunk.len() * columns).map(|place| format!("${place}")).collect();
        let values: Vec<String> = places.chunks(columns).map(|row| row.join(",")).collect();
        let sql =
            format!("INSERT INTO {into} VALUES ({}) ON CONFLICT {on_conflict}", values.join("),("));
        chunk.iter().fold(sqlx::query(AssertSqlSafe(sql)), &bind).execute(&mut *connection).await?;
    }
    Ok(())
}
