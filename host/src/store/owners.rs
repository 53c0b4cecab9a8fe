//! Whose each task and context is, which agent has it, and what 0.1 callers call it.

use compact_str::CompactString;
use serde_json::json;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::Database;
use super::error::{Result, damaged};
use super::rows::{self, places};
use super::values::{hash, key, now};
use crate::a2a::ids::Ids;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owned {
    Task,
    Context,
    /// A 0.1 caller's name for a task.
    TaskAlias,
    /// A 0.1 caller's name for a context.
    SessionAlias,
}

const KINDS: [(Owned, &str); 4] = [
    (Owned::Task, "task"),
    (Owned::Context, "context"),
    (Owned::TaskAlias, "task-alias"),
    (Owned::SessionAlias, "session-alias"),
];

impl Owned {
    fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// What `id` is stored under. An alias is its caller's alone, so two callers may use the same.
    pub fn key(self, id: &str, caller: &str) -> String {
        match self {
            Self::Task | Self::Context => key(id),
            Self::TaskAlias | Self::SessionAlias => key(&json!([caller, id]).to_string()),
        }
    }
}

/// `key` and `caller` must have been through [`key`].
#[derive(Debug, Clone)]
pub struct Owner {
    pub kind: Owned,
    pub key: String,
    pub agent: CompactString,
    /// Without authentication it is empty or, for a task, stands for the caller's credentials.
    pub caller: String,
    /// As the agent knows them.
    pub ids: Ids,
    /// In a [`Owned::TaskAlias`], what the caller calls the task's context, if not what the agent does.
    pub session: Option<String>,
    /// When a message last named it.
    pub used: i64,
}

/// Which tasks to list.
pub struct Listing<'a> {
    pub agents: Vec<&'a str>,
    pub caller: &'a str,
    /// Tasks that count as the caller's whoever else's they are without `[auth]`, each with its agent.
    pub also: &'a [(String, String)],
    pub context: Option<&'a str>,
}

const COLUMNS: &str = "kind, id, agent, caller, ids, session, used";
type Row = (String, String, String, String, String, String, i64);

/// The caller of an id that an agent has given to two. It may hold either's content, so it is neither's.
const NOBODY: &str = "-";

/// Holds for a row that no verified caller has.
const UNVERIFIED: &str = "(caller IN ('', '-') OR caller LIKE 'credentials:%')";

/// Its `'-'` is [`NOBODY`].
const UPDATE: &str = "(id, kind, agent) DO UPDATE SET used = excluded.used, ids = excluded.ids, \
    session = excluded.session, context = excluded.context, \
    caller = CASE owners.caller WHEN excluded.caller THEN owners.caller ELSE '-' END";
const INTO: &str = "owners (id, kind, agent, caller, context, ids, session, used)";

impl Database {
    /// The rows of any kind under these keys, the last used first.
    pub async fn owners(&self, keys: &[String]) -> Result<Vec<Owner>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM owners WHERE id IN ({}) ORDER BY used DESC",
            places(1, keys.len())
        );
        let query =
            keys.iter().fold(sqlx::query_as(AssertSqlSafe(sql)), |query, key| query.bind(key));
        query.fetch_all(self.lookups().await?).await?.into_iter().map(read).collect()
    }

    /// How many tasks there are, and up to `most` of those that come after `cursor`, the last used
    /// first. A cursor is a task's `used` and `key`.
    pub async fn tasks(
        &self,
        listing: &Listing<'_>,
        cursor: (i64, &str),
        most: u32,
    ) -> Result<(i64, Vec<Owner>)> {
        let Listing { agents, caller, also, context } = listing;
        let (keys, pairs): (Vec<_>, Vec<_>) =
            also.iter().map(|(agent, id)| (key(id), format!("{agent}/{}", key(id)))).unzip();
        let (first_key, listed) = (3 + agents.len(), also.len());
        let whose = match listed {
            0 => "caller = $1".into(),
            _ => format!(
                "(caller = $1 OR (id IN ({}) AND agent || '/' || id IN ({}) AND {UNVERIFIED}))",
                places(first_key, listed),
                places(first_key + listed, listed)
            ),
        };
        let matches = format!(
            "FROM owners WHERE {whose} AND kind = 'task' AND ($2 = '' OR context = $2) AND agent IN ({})",
            places(3, agents.len())
        );
        let context = context.map(key).unwrap_or_default();
        let values = || {
            let also = keys.iter().chain(&pairs).map(String::as_str);
            [*caller, &context].into_iter().chain(agents.iter().copied()).chain(also)
        };
        let count = sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) {matches}")));
        let page = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT {COLUMNS} {matches} AND (used, id) < ({}) ORDER BY used DESC, id DESC LIMIT {most}",
            places(first_key + 2 * listed, 2)
        )));
        let pool = self.lookups().await?;
        let count = values().fold(count, |query, it| query.bind(it)).fetch_one(pool).await?;
        let page = values().fold(page, |query, it| query.bind(it)).bind(cursor.0).bind(cursor.1);
        Ok((count, page.fetch_all(pool).await?.into_iter().map(read).collect::<Result<_>>()?))
    }
}

impl Database {
    /// Deletes some of the rows last used before `cutoff`, and gives their number. An agent may remember
    /// a conversation for ever, so hashes of a verified caller's context and name stay behind.
    pub(super) async fn expire_owners(&self, cutoff: i64, most: usize) -> Result<usize> {
        let sql = format!(
            "DELETE FROM owners WHERE used < $1 AND (id, kind, agent) IN (SELECT id, kind, agent FROM owners WHERE used < $1 LIMIT {most})
             RETURNING id, kind, caller"
        );
        let mut transaction = self.begin().await?;
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(cutoff);
        let expired: Vec<(String, String, String)> = query.fetch_all(&mut *transaction).await?;
        let contexts =
            expired.iter().filter(|(_, kind, caller)| kind == "context" && !caller.is_empty());
        let contexts = Vec::from_iter(contexts.map(|(id, _, caller)| (hash(id), hash(caller))));
        let into = "expired_contexts (id, caller)";
        rows::insert(&mut transaction, into, "DO NOTHING", &contexts, |query, (id, caller)| {
            query.bind(*id).bind(*caller)
        })
        .await?;
        Ok(transaction.commit().await.map(|()| expired.len())?)
    }
}

impl Owner {
    pub fn new(kind: Owned, id: &str, agent: &str, caller: &str, ids: &Ids) -> Self {
        let (agent, key) = (agent.into(), kind.key(id, caller));
        Self {
            kind,
            key,
            agent,
            caller: caller.to_owned(),
            ids: ids.clone(),
            session: None,
            used: now(),
        }
    }

    /// Its memory.
    pub(super) fn bytes(&self) -> usize {
        let ids = [&self.ids.task, &self.ids.context, &self.session].into_iter().flatten();
        size_of::<Self>() + ids.chain([&self.key, &self.caller]).map(String::len).sum::<usize>()
    }

    /// Changes one row, or none if another caller has the id.
    pub(super) async fn claim(&self, connection: &mut AnyConnection) -> Result<u64> {
        let sql = format!(
            "INSERT INTO {INTO} SELECT $1, $2, $3, $4, $5, $6, $7, $8
             WHERE NOT EXISTS (SELECT 1 FROM owners WHERE id = $1 AND kind = $2 AND caller <> $4)
             AND NOT EXISTS (SELECT 1 FROM expired_contexts WHERE $2 = 'context' AND id = $9 AND caller <> $10)
             ON CONFLICT {UPDATE} WHERE owners.caller = excluded.caller"
        );
        let query = self.bind(sqlx::query(AssertSqlSafe(sql)), &self.caller);
        Ok(query
            .bind(hash(&self.key))
            .bind(hash(&self.caller))
            .execute(connection)
            .await?
            .rows_affected())
    }

    /// Removes the row that [`Self::claim`] made, unless another message has used it since.
    pub(super) async fn release(&self, connection: &mut AnyConnection) -> Result<u64> {
        let query = sqlx::query(
            "DELETE FROM owners WHERE id = $1 AND kind = $2 AND agent = $3 AND used = $4",
        );
        let query = query.bind(&self.key).bind(self.kind.name()).bind(&*self.agent).bind(self.used);
        Ok(query.execute(connection).await?.rows_affected())
    }

    fn bind<'q>(&self, query: rows::Query<'q>, caller: &str) -> rows::Query<'q> {
        let query = query.bind(&self.key).bind(self.kind.name()).bind(&*self.agent).bind(caller);
        query
            .bind(self.ids.context.as_deref().map(key))
            .bind(serde_json::to_string(&self.ids).expect("it is text"))
            .bind(serde_json::to_string(&self.session).expect("it is text"))
            .bind(self.used)
    }
}

pub(super) async fn write(connection: &mut AnyConnection, owners: &[&Owner]) -> Result<()> {
    // A statement may touch a row only once, and replicas that lock rows in one order cannot deadlock.
    fn row<'a>(owner: &&'a Owner) -> (&'a str, Owned, &'a str) {
        (&owner.key, owner.kind, &owner.agent)
    }
    let mut owners = owners.to_vec();
    owners.sort_by_key(row);
    let distinct = Vec::from_iter(owners.chunk_by(|a, b| row(a) == row(b)).map(|same| {
        let last = same[same.len() - 1];
        (last, if same.iter().all(|it| it.caller == last.caller) { &*last.caller } else { NOBODY })
    }));
    rows::insert(connection, INTO, UPDATE, &distinct, |query, (owner, caller)| {
        owner.bind(query, caller)
    })
    .await
}

fn read((kind, key, agent, caller, ids, session, used): Row) -> Result<Owner> {
    let kind = KINDS.iter().find(|(_, name)| *name == kind).map(|(kind, _)| *kind);
    let read = kind.zip(serde_json::from_str(&ids).ok()).zip(serde_json::from_str(&session).ok());
    let ((kind, ids), session) =
        read.ok_or("its kind or its ids cannot be read").map_err(damaged("owner"))?;
    Ok(Owner { kind, key, agent: agent.into(), caller, ids, session, used })
}
