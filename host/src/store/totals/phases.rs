//! The phases that have had a request.

use sqlx::AnyConnection;

use crate::experiment::Design;
use crate::store::error::{Result, damaged};
use crate::store::values::now;

/// Notes that a phase exists and how it is now judged, and adds to its count of unrecorded requests.
///
/// Every replica needs the row, so this must not run in a transaction, which would hold it.
pub async fn write(connection: &mut AnyConnection, design: &Design, unrecorded: u64) -> Result<()> {
    let sql = "INSERT INTO phases (experiment, phase, started, design, unrecorded) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (experiment, phase) DO UPDATE SET design = excluded.design, unrecorded = phases.unrecorded + $5
        WHERE phases.design <> excluded.design OR $5 > 0";
    let query = sqlx::query(sql).bind(&design.name).bind(&design.phase).bind(now());
    let query = query.bind(serde_json::json!(design).to_string()).bind(unrecorded as i64);
    Ok(query.execute(connection).await.map(drop)?)
}

/// With the time of its experiment's latest resume. None if it has expired.
pub async fn read(
    connection: &mut AnyConnection,
    experiment: &str,
    phase: &str,
) -> Result<Option<(Design, i64)>> {
    let sql =
        "SELECT design, COALESCE((SELECT resumed FROM experiments WHERE name = $1), 0) FROM phases
        WHERE experiment = $1 AND phase = $2";
    let row: Option<(String, i64)> =
        sqlx::query_as(sql).bind(experiment).bind(phase).fetch_optional(connection).await?;
    let read =
        |(design, resumed): (String, i64)| serde_json::from_str(&design).map(|it| (it, resumed));
    row.map(read).transpose().map_err(damaged("phase"))
}
