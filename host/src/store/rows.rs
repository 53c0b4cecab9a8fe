//! Inserts many rows with few statements.

use std::fmt::Write;

use sqlx::any::AnyArguments;
use sqlx::{Any, AnyConnection, AssertSqlSafe};

use super::database::Result;

pub type Query<'q> = sqlx::query::Query<'q, Any, AnyArguments>;

const FEW_ROWS: usize = 16;
const MOST_ROWS: usize = 256;

/// `into` is `table (column, …)`, and `bind` gives one row's values in that order.
pub async fn insert<T>(
    connection: &mut AnyConnection,
    into: &'static str,
    on_conflict: &'static str,
    mut rows: &[T],
    bind: impl for<'q> Fn(Query<'q>, &T) -> Query<'q>,
) -> Result<()> {
    let (columns, is_sqlite) = (into.split(',').count(), connection.backend_name() == "SQLite");
    while !rows.is_empty() {
        // Each statement is a round trip, and each distinct one needs preparing.
        let length = if rows.len() <= FEW_ROWS {
            rows.len()
        } else {
            1 << rows.len().min(MOST_ROWS).ilog2()
        };
        let chunk;
        (chunk, rows) = rows.split_at(length);
        let mut sql = format!("INSERT INTO {into} VALUES (");
        for place in 0..chunk.len() * columns {
            sql += match place {
                0 => "",
                _ if place % columns == 0 => "),(",
                _ => ",",
            };
            // SQLite finds a numbered place by searching all of them.
            let written =
                if is_sqlite { sql.write_char('?') } else { write!(sql, "${}", place + 1) };
            written.expect("a string takes any text");
        }
        let query = sqlx::query(AssertSqlSafe(format!("{sql}) ON CONFLICT {on_conflict}")));
        chunk.iter().fold(query, &bind).execute(&mut *connection).await?;
    }
    Ok(())
}
