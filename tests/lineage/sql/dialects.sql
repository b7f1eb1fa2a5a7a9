-- Model-labelled cases over the tables in test_dialects.py. Each is a line of dialects and a name, the SQL, and
-- a line of what it gives: `column=inputs`, in order, then `!` if a gap is reported. The tables x and y are unknown.

-- duckdb postgres snowflake bigquery redshift databricks spark trino athena presto clickhouse tsql fabric dremio other: staging
with source as (select * from db.raw.orders), renamed as (select id as k, coalesce(amount, 0) + tax as gross from source)
select * from renamed;
=> k=orders.id gross=orders.amount,orders.tax

-- duckdb postgres snowflake bigquery redshift databricks spark trino athena presto clickhouse tsql fabric dremio other: join and aggregate
select c.name, count(*) as n, sum(case when status = 'paid' then amount end) as paid, count(distinct o.id) as orders
from db.raw.customers as c left join db.raw.orders as o on o.customer_id = c.id group by c.name having max(tax) > 0
=> name=customers.name n= paid=orders.amount,orders.status orders=orders.id

-- duckdb postgres snowflake bigquery redshift databricks spark trino athena presto clickhouse tsql fabric dremio other: window dedupe
select a, b from (select t.*, row_number() over (partition by a order by b desc) as rn from db.raw.t as t) as d where rn = 1
=> a=t.a b=t.b

-- duckdb postgres snowflake bigquery redshift databricks spark trino athena presto clickhouse tsql fabric dremio other: three branches
select a as v from db.raw.t union all select c + 1 from db.raw.u union all select null
=> v=t.a,u.c

-- duckdb postgres snowflake bigquery redshift databricks spark trino athena presto clickhouse tsql fabric dremio other: unknown tables
with s as (select * from db.raw.x) select s.p as k, y.q + s.r as v from s join db.raw.y on y.p = s.p
=> k=x.p v=x.r,y.q

-- duckdb postgres snowflake bigquery redshift databricks trino tsql: subqueries as conditions
select a in (select c from db.raw.u) as listed, case when exists (select * from db.raw.u where u.a = t.a) then b end as v from db.raw.t
=> listed=t.a,u.c v=t.b

-- duckdb postgres snowflake redshift databricks trino tsql: cte column list
with s (p, q) as (select b, a from db.raw.t) select s.q, d.m from s, (select c from db.raw.u) as d (m)
=> q=t.a m=u.c

-- duckdb postgres snowflake redshift databricks trino tsql: except takes no values, intersect takes both
with e as (select a from db.raw.t except select c from db.raw.u), i as (select b from db.raw.t intersect select c from db.raw.u)
select * from e, i
=> a=t.a b=t.b,u.c

-- duckdb postgres snowflake databricks trino tsql: values
select v.label, t.a from (values (1, 'one'), (2, 'two')) as v (n, label) join db.raw.t as t on t.a = v.n
=> label= a=t.a

-- duckdb postgres snowflake bigquery: inner cte hides outer
with s as (select a as v from db.raw.t), w as (with s as (select c as v from db.raw.u) select v from s) select s.v, w.v as z from s, w
=> v=t.a z=u.c

-- duckdb postgres snowflake bigquery: inner cte reads outer of its name
with s as (select a from db.raw.t) select * from (with s as (select a + 1 as z from s) select * from s) as d
=> z=t.a

-- duckdb snowflake redshift databricks: a column wins over an alias
select b as a, a + 1 as z from db.raw.t
=> a=t.b z=t.a

-- duckdb snowflake redshift databricks: alias that names its own column over an unknown table
select lower(p) as p, p as raw from db.raw.x
=> p=x.p raw=x.p

-- duckdb snowflake redshift: alias over an unknown table
select p * q as gross, gross * 2 as twice from db.raw.x
=> gross=x.p,x.q twice=x.p,x.q !

-- postgres bigquery trino tsql: no lateral aliases
select p as q, q as r from db.raw.x
=> q=x.p r=x.q

-- duckdb postgres: never guessed between two unknown tables
select x.p, q from db.raw.x join db.raw.y on x.k = y.k
=> p=x.p q= !

-- duckdb postgres: placed by another mention
select q from db.raw.x join db.raw.y on x.k = y.q
=> q=y.q

-- duckdb postgres: star of an unknown table
select *, p + 1 as z from db.raw.x
=> z=x.p !

-- duckdb postgres: unknown stars by position
with s as (select 'x' as tag, *, p as last from db.raw.x union all select q, *, r from db.raw.y) select tag, last, k from s
=> tag=y.q last=x.p,y.r k=x.k !

-- duckdb postgres: the same unknown star twice
with s as (select * from db.raw.x), d as (select * from s union all select * from s where p < 0) select k from d
=> k=x.k

-- duckdb postgres snowflake: unknown table in a scalar subquery
select a, (select max(p) from db.raw.x where x.k = t.a) as m from db.raw.t
=> a=t.a m=x.p

-- duckdb postgres snowflake: using over unknown tables
select k, x.p from db.raw.x left join db.raw.y using (k)
=> k=x.k p=x.p

-- duckdb postgres snowflake bigquery: right join using
select * from db.raw.t right join db.raw.u using (a)
=> a=u.a b=t.b c=u.c

-- duckdb postgres snowflake: chained full joins
select a, t.a as ta from db.raw.t full join db.raw.u using (a) full join (select id as a from db.raw.orders) o using (a)
=> a=orders.id,t.a,u.a ta=t.a

-- duckdb postgres snowflake databricks: natural join
select * from db.raw.t natural join db.raw.u
=> a=t.a b=t.b c=u.c

-- duckdb postgres: a column that the catalog has not seen
select a, fresh from db.raw.t
=> a=t.a fresh=t.fresh

-- duckdb postgres snowflake bigquery: a column named as its cte
with source as (select * from db.raw.x) select source, lower(source) as s from source
=> source=x.source s=x.source

-- duckdb postgres snowflake bigquery databricks trino: recursion moves inputs across columns
with recursive r as (select a as p, b as q, 0 as z from db.raw.t union all select q, z + c, p from r join db.raw.u on true) select * from r
=> p=t.a,t.b,u.c q=t.a,t.b,u.c z=t.a,t.b,u.c

-- postgres bigquery: a recursive list reads a later CTE
with recursive first as (select k as p from second), second as (select a as k from db.raw.t) select * from first
=> p=t.a

-- tsql snowflake: recursion without the keyword
with r (p, n) as (select a, 1 from db.raw.t union all select c, n + 1 from db.raw.u join r on r.p = u.a) select * from r
=> p=t.a,u.c n=

-- postgres redshift: dbt_utils date spine
with rawdata as (with p as (select 0 as generated_number union all select 1),
unioned as (select p0.generated_number * power(2, 0) + p1.generated_number * power(2, 1) + 1 as generated_number from p as p0 cross join p as p1)
select * from unioned where generated_number <= 3 order by generated_number),
all_periods as (select (cast('2020-01-01' as date) + ((interval '1 day') * (row_number() over (order by 1) - 1))) as date_day from rawdata)
select * from all_periods where date_day <= (select max(ordered_at) from db.raw.orders)
=> date_day=

-- postgres redshift snowflake: dbt_utils deduplicate
with row_numbered as (select _inner.*, row_number() over (partition by a order by b desc) as rn from db.raw.t as _inner)
select distinct data.* from db.raw.t as data natural join row_numbered where row_numbered.rn = 1
=> a=t.a b=t.b

-- bigquery: dbt_utils deduplicate
select unique.* from (select array_agg(original order by b desc limit 1)[offset(0)] unique from db.raw.t original group by a)
=> a=t.a b=t.b

-- bigquery: deduplicate an unknown table
with d as (select unique.* from (select array_agg(o order by p desc limit 1)[offset(0)] unique from db.raw.x o group by k)) select k, q from d
=> k=x.k q=x.q

-- bigquery: event parameters
select (select value.string_value from unnest(tags) where key = 'page') as page,
  (select p.value.int_value + user_id from unnest(e.payload.params) p limit 1) as n from db.raw.events e
=> page=events.tags n=events.payload,events.user_id

-- bigquery: event parameters of an unknown table
select k, (select value.string_value from unnest(params) where key = 'page') as page,
  (select value.int_value from unnest(params) as param where key = 'n') as n from db.raw.x
=> k=x.k page=x.params n=x.params !

-- bigquery: arrays
select array(select as struct i.sku, i.qty * user_id as n from e.tags i) as lines, tag.name, pos, 'a' in unnest(tags) as has
from db.raw.events e left join unnest(tags) as tag with offset as pos
=> lines=events.tags,events.user_id name=events.tags pos=events.tags has=events.tags

-- bigquery: unnest without an alias, and a path
select id, sku, item.price from db.raw.events e, unnest(tags), e.payload.items as item
=> id=events.id sku=events.tags price=events.payload

-- bigquery: unpivot by structs
select m.name, m.v from db.raw.t, unnest([struct('a' as name, a as v), struct('b', b)]) as m
=> name= v=t.a,t.b

-- bigquery: struct built and opened
with s as (select struct(a as p, b) as r from db.raw.t) select r.p, s.r.b as q, r.* except (p) from s
=> p=t.a q=t.b b=t.b

-- bigquery: date parts, pseudocolumns and namespaces
select date_trunc(ts, week(monday)) as w, timestamp_diff(ts, current_timestamp(), hour) as h, extract(dayofweek from ts) as d,
  last_day(ts, month) as l, date_add(ts, interval id day) as z, _table_suffix as s, net.host(payload) as n, safe.parse_date('%F', tags) as p,
  `db`.udfs.clean(user_id) as c, safe_cast(id as int64) as i from db.raw.events
=> w=events.ts h=events.ts d=events.ts l=events.ts z=events.id,events.ts s= n=events.payload p=events.tags c=events.user_id i=events.id

-- bigquery: whole row
select to_json_string(t) as j, farm_fingerprint(to_json_string((select as struct t.* except (a)))) as f from db.raw.t t
=> j=t.a,t.b f=t.b

-- bigquery: except and replace
select o.* except (status, tax, ordered_at, customer_id) replace (amount + tax as amount) from db.raw.orders o
=> id=orders.id amount=orders.amount,orders.tax

-- bigquery: pivot
select * from db.raw.sales pivot (sum(revenue) as total, count(*) as n for quarter in ('Q1', 'Q2' as second))
=> region=sales.region total_q1=sales.quarter,sales.revenue n_q1=sales.quarter total_second=sales.quarter,sales.revenue n_second=sales.quarter

-- bigquery: unpivot of pairs
select id, p, q from db.raw.orders unpivot ((p, q) for n in ((amount, status) as 'x', (tax, ordered_at) as 'y'))
=> id=orders.id p=orders.amount,orders.tax q=orders.ordered_at,orders.status

-- bigquery: pipes
from db.raw.t |> where a > 1 |> extend a + b as z |> aggregate sum(z) as total group by a
=> a=t.a total=t.a,t.b

-- bigquery: left union by name
select a, b from db.raw.t left outer union all by name select c, a from db.raw.u
=> a=t.a,u.a b=t.b

-- bigquery: generated dates
select d, a from db.raw.t cross join unnest(generate_date_array('2020-01-01', current_date())) as d
=> d= a=t.a

-- bigquery duckdb databricks: named window
select sum(amount) over w as s from db.raw.orders window w as (partition by status order by id) qualify rank() over w = 1
=> s=orders.amount,orders.id,orders.status

-- postgres duckdb: window that extends another
select sum(amount) over (w order by id) as s, avg(tax) over v as m from db.raw.orders window w as (partition by status), v as (w order by id)
=> s=orders.amount,orders.id,orders.status m=orders.id,orders.status,orders.tax

-- snowflake: nested flatten
select f.key, g.value:sku::string as sku, g.index as i from db.raw.events, lateral flatten(payload) f, table(flatten(input => f.value, outer => true)) g
=> key=events.payload sku=events.payload i=events.payload

-- snowflake: flatten without an alias over an unknown table
select k, value::string as v from db.raw.x, lateral flatten(input => split(p, ','))
=> k=x.k v=x.p

-- snowflake: split to table
select id, trim(s.value) as tag from db.raw.events, lateral split_to_table(tags, ',') s
=> id=events.id tag=events.tags

-- snowflake: generator
select dateadd(day, seq4(), '2020-01-01') as d from table(generator(rowcount => 10))
=> d=

-- snowflake: functions
select iff(id > 0, user_id, null) as i, listagg(tags, ',') within group (order by ts) as l, object_construct('k', payload) as o,
  timestampadd(hour, 1, ts) as h, time_slice(ts, 1, 'day') as s, date_part(epoch_second, ts) as e, date_trunc(month, ts) as m,
  last_value(id ignore nulls) over (order by ts) as v, filter(tags, x -> x:n > id) as f, $rate as r, payload:a[user_id].b as d from db.raw.events
=> i=events.id,events.user_id l=events.tags,events.ts o=events.payload h=events.ts s=events.ts e=events.ts m=events.ts v=events.id,events.ts f=events.id,events.tags r= d=events.payload,events.user_id

-- snowflake: stars in calls and by position
select object_construct(*) as o, hash(* exclude a) as h, $2 as second, count(t.*) as n, identifier('a') as i from db.raw.t t
=> o=t.a,t.b h=t.b second=t.b n= i=t.a

-- snowflake: ilike, replace and rename
select * ilike '%id' replace (id + tax as id) rename id as k from db.raw.orders
=> k=orders.id,orders.tax customer_id=orders.customer_id

-- snowflake duckdb: exclude and rename over an unknown table
with s as (select * exclude (p) rename (q as z) from db.raw.x) select z, k from s
=> z=x.q k=x.k

-- snowflake: identifier as a table
select i.a, c from identifier('db.raw.t') i, table('db.raw.u')
=> a=t.a c=u.c

-- snowflake: pivot with quoted values
select region, "'Q1'" as q1 from db.raw.sales pivot (sum(revenue) for quarter in ('Q1', 'Q2'))
=> region=sales.region q1=sales.quarter,sales.revenue

-- snowflake: dynamic pivot
select * from db.raw.sales pivot (sum(revenue) for quarter in (any order by quarter))
=> region=sales.region !

-- snowflake databricks bigquery duckdb tsql redshift: unpivot
select region, k, v from (select region, revenue as p, quarter as q from db.raw.sales) s unpivot (v for k in (p, q)) as z
=> region=sales.region k= v=sales.quarter,sales.revenue

-- snowflake: match_recognize
select * from db.raw.orders match_recognize (partition by customer_id order by ordered_at measures first(up.amount) as low, match_number() as n
  one row per match pattern (up+) define up as amount > lag(amount)) m
=> customer_id=orders.customer_id low=orders.amount n=

-- snowflake: connect by
select level as depth, connect_by_root a as root, sys_connect_by_path(b, '/') as path from db.raw.t start with b is null connect by b = prior a
=> depth= root=t.a path=t.b

-- snowflake: connect by over an unknown table
select level as depth, p from db.raw.x start with q is null connect by q = prior p
=> depth= p=x.p

-- snowflake: asof, sample and time travel
select t.b, u.c from db.raw.t at (offset => -60) sample (10) asof join db.raw.u match_condition (t.a >= u.a)
=> b=t.b c=u.c

-- snowflake: values
select column1 as k, $2 as v from values (1, 'a'), (2, 'b')
=> k= v=

-- snowflake: a stage
select $1:id as id from @raw.files/orders
=> id= !

-- snowflake duckdb databricks bigquery: group by all
select status, sum(amount) as total from db.raw.orders group by all
=> status=orders.status total=orders.amount

-- duckdb: columns in a call
select max(columns('^(amount|tax)$')), min(columns('^(a)mount')) as "\1_min", coalesce(*columns(['id', 'tax'])) as c from db.raw.orders
=> amount=orders.amount tax=orders.tax a_min=orders.amount c=orders.id,orders.tax

-- duckdb: columns by lambda and star
select columns(c -> c like '%id'), columns(o.* exclude (id, customer_id, status, ordered_at, tax)) from db.raw.orders o
=> id=orders.id customer_id=orders.customer_id amount=orders.amount

-- duckdb: star like
select * like 'a%' from db.raw.orders
=> amount=orders.amount

-- duckdb: friendly forms
select z: id + 1, [n * user_id for n in tags if n > 0] as l, payload.lower().trim() as m, e.ts.year() as y, #1 as first,
  list_transform(tags, lambda n: n.size + id) as t, {'k': ts} as s, tags[1:id] as cut, coalesce(payload -> 'a' ->> 'b', '') as j from db.raw.events e
=> z=events.id l=events.tags,events.user_id m=events.payload y=events.ts first=events.id t=events.id,events.tags s=events.ts cut=events.id,events.tags j=events.payload

-- duckdb: pivot statement
pivot db.raw.sales on quarter in ('Q1', 'Q2') using sum(revenue) group by region
=> region=sales.region q1=sales.quarter,sales.revenue q2=sales.quarter,sales.revenue

-- duckdb: pivot statement on data
with p as (pivot (select * from db.raw.sales) on quarter using sum(revenue)) select region, "Q1" from p
=> region=sales.region q1=sales.quarter,sales.revenue

-- duckdb: unpivot statement
select * from (unpivot (select * from db.raw.sales) on columns(* exclude (region)) into name k value v)
=> region=sales.region k= v=sales.quarter,sales.revenue

-- duckdb: pivot clause
from db.raw.sales pivot (sum(revenue) for quarter in ('Q1', 'Q2'))
=> region=sales.region q1=sales.quarter,sales.revenue q2=sales.quarter,sales.revenue

-- duckdb: duplicates are numbered
select * from db.raw.t join db.raw.u on t.a = u.a
=> a=t.a b=t.b a_1=u.a c=u.c

-- duckdb: exclude one table's column
select * exclude (u.a) from db.raw.t join db.raw.u on t.a = u.a
=> a=t.a b=t.b c=u.c

-- duckdb: using keeps its place
select * from (select b, a from db.raw.t) join db.raw.u using (a)
=> b=t.b a=t.a c=u.c

-- postgres snowflake: using comes first
select * from (select b, a from db.raw.t) s join db.raw.u using (a)
=> a=t.a b=t.b c=u.c

-- duckdb: unnest and series
select unnest(tags) as tag, p.v, r.i, d.generate_series as g from db.raw.events, unnest(payload) as p (v), range(3) r (i), generate_series(1, id) d
=> tag=events.tags v=events.payload i= g=events.id

-- duckdb: anti, asof and positional joins
select * from db.raw.t anti join db.raw.u using (a) positional join (select name from db.raw.customers)
=> a=t.a b=t.b name=customers.name

-- duckdb: files
select f.p, g.q, a from read_csv('data/f.csv') f, 'g.parquet' g, db.raw.t
=> p= q= a=t.a !

-- duckdb: an expression without a name
select a, b + 1 from db.raw.t
=> a=t.a !

-- duckdb snowflake: by name, with one side unknown
with s as (select a, b from db.raw.t union all by name select * from db.raw.x) select a, k from s
=> a=t.a k=x.k !

-- postgres redshift: implicit names
select a::int, max(b), (select c from db.raw.u), coalesce(a, b), row_number() over (order by b) from db.raw.t group by 1
=> a=t.a max=t.b c=u.c coalesce=t.a,t.b row_number=t.b

-- postgres: set-returning functions
select j.key, e.value ->> 'k' as v, tag, o.n, r.sku, d::date as day, s.p, s.q from db.raw.events, jsonb_each(payload) j,
  lateral jsonb_array_elements(j.value) e, unnest(tags) tag, unnest(tags) with ordinality o (v2, n),
  jsonb_to_recordset(payload) as r (sku text), generate_series(ts, now(), interval '1 day') d, unnest(tags, payload) s (p, q)
=> key=events.payload v=events.payload tag=events.tags n=events.tags sku=events.payload day=events.ts p=events.tags q=events.payload

-- postgres: json elements by their alias
select item ->> 'sku' as sku, w from db.raw.events cross join lateral jsonb_array_elements(payload -> 'items') as item, lateral unnest(tags) as w
=> sku=events.payload w=events.tags

-- postgres: json elements by their alias over an unknown table
select k, item ->> 'sku' as sku from db.raw.x cross join lateral jsonb_array_elements(p) as item
=> k=x.k sku=x.p

-- postgres: aggregates and rows
select count(*) filter (where a > 0) as n, percentile_cont(0.5) within group (order by b) as p, string_agg(a, ',' order by b) as s,
  to_jsonb(t) as j, row_to_json(t.*) as r, (a).f as f, a at time zone b as z, user as who, coalesce(a -> 'k', '{}') as c, a = any(b) as m from db.raw.t
=> n=t.a p=t.b s=t.a,t.b j=t.a,t.b r=t.a,t.b f=t.a z=t.a,t.b who= c=t.a m=t.a,t.b

-- postgres tsql: lateral values
select v.k, v.n from db.raw.t cross join lateral (values ('a', a), ('b', b)) as v (k, n)
=> k= n=t.a,t.b

-- postgres: grouping sets
select status, grouping(status) as g, sum(tax) as s from db.raw.orders group by grouping sets ((status), ()), rollup (id)
=> status=orders.status g=orders.status s=orders.tax

-- postgres: aliased join, and joins without brackets
select j.b, j.c, name from (db.raw.t join db.raw.u using (a)) as j
  left join db.raw.customers c join db.raw.orders o on o.customer_id = c.id on c.id = j.a
=> b=t.b c=u.c name=customers.name

-- postgres trino: bracketed subquery join
select p.a, c from ((select a from db.raw.t) p join db.raw.u on true)
=> a=t.a c=u.c

-- postgres snowflake: double brackets
select d.a from (((select a from db.raw.t) union all (select c from db.raw.u))) d
=> a=t.a,u.c

-- postgres: table alias with column names
select p, b from db.raw.t as z (p)
=> p=t.a b=t.b

-- redshift: super navigation
select e.id, i.sku, n, v from db.raw.events e, e.payload.items as i at n, unpivot e.tags as v at k
=> id=events.id sku=events.payload n=events.payload v=events.tags

-- redshift: super array
select t.name, e.payload.geo.city as city from db.raw.events e, e.tags t
=> name=events.tags city=events.payload

-- redshift: functions
select listagg(distinct tags, ',') within group (order by ts) as l, json_extract_path_text(payload, 'a') as j, dateadd(month, id, ts) as d,
  date_part(dow, ts) as w, convert_timezone('UTC', ts) as z, sysdate as s, approximate count(distinct id) as n from db.raw.events
=> l=events.tags,events.ts j=events.payload d=events.id,events.ts w=events.ts z=events.ts s= n=events.id

-- redshift: exclude after the list
select *, a + 1 as z exclude (a) from db.raw.t
=> b=t.b z=t.a

-- spark databricks: lateral views
select id, pos, tag, k, m.v, col from db.raw.events lateral view outer posexplode(tags) p as pos, tag
  lateral view explode(payload) m as k, v lateral view explode(tag.parts) z
=> id=events.id pos=events.tags tag=events.tags k=events.payload v=events.payload col=events.tags

-- spark databricks: exploded map with its usual names
select key, value from db.raw.events lateral view explode(payload) m
=> key=events.payload value=events.payload

-- spark databricks: generators in the select list
select explode(payload) as (k, v), posexplode(tags), stack(2, 'i', id, 'u', user_id) as (n, z) from db.raw.events
=> k=events.payload v=events.payload pos=events.tags col=events.tags n= z=events.id,events.user_id !

-- spark databricks: json_tuple and inline
select j.p, i.sku from db.raw.events lateral view json_tuple(payload, 'p', 'q') j as p, q lateral view inline(tags) i
=> p=events.payload sku=events.tags

-- spark databricks: higher-order functions
select aggregate(tags, 0, (acc, x) -> acc + x.n + id) as s, exists(tags, x -> x = user_id) as e, named_struct('k', ts) as n,
  from_json(payload, 'a int').a as j, payload.geo.city, timestampdiff(hour, ts, now()) as h from db.raw.events
=> s=events.id,events.tags e=events.tags,events.user_id n=events.ts j=events.payload city=events.payload h=events.ts

-- spark databricks: pivot
select * from db.raw.sales pivot (sum(revenue) for quarter in ('Q1' as q1, 'Q2' as q2))
=> region=sales.region q1=sales.quarter,sales.revenue q2=sales.quarter,sales.revenue

-- databricks: except, anti join and hints
select /*+ broadcast(u) */ * except (a) from db.raw.t left anti join db.raw.u on t.a = u.a cluster by b
=> b=t.b

-- databricks: table-valued explode
select z.col, v.value from db.raw.events, lateral explode(tags) z, lateral variant_explode(payload) v
=> col=events.tags value=events.payload

-- trino presto athena: unnest
select k, v, p, q, n from db.raw.events cross join unnest(payload) as m (k, v) cross join unnest(tags, array[id]) with ordinality as z (p, q, n)
=> k=events.payload v=events.payload p=events.tags q=events.id n=events.id,events.tags

-- trino presto athena: functions
select reduce(tags, 0, (s, x) -> s + x, s -> s * id) as r, try(cast(payload as row(a int)).a) as c, max_by(id, ts) as m,
  json_extract_scalar(payload, '$.a') as j, date_diff('day', ts, now()) as d, element_at(tags, 1).name as e from db.raw.events
=> r=events.id,events.tags c=events.payload m=events.id,events.ts j=events.payload d=events.ts e=events.tags

-- trino athena: unnested row's fields
select i.sku, z.item.qty from db.raw.events cross join unnest(tags) as i cross join unnest(payload) as z (item)
=> sku=events.tags qty=events.payload

-- clickhouse: aliases hold everywhere
select twice + 1 as z, a * 2 as twice, (b + 1 as mid) + mid as w from db.raw.t final
=> z=t.a twice=t.a w=t.b

-- clickhouse: alias hides its column
select a + b as a, a as z from db.raw.t
=> a=t.a,t.b z=t.a,t.b

-- clickhouse: scalar subquery in with
with (select max(c) from db.raw.u) as top, 2 as n, s as (select a * n as v from db.raw.t) select v / top as share from s
=> share=t.a,u.c

-- clickhouse: array joins
select tags, p, p.name as n, i from db.raw.events left array join tags, payload as p, arrayEnumerate(payload) as i
=> tags=events.tags p=events.payload n=events.payload i=events.payload

-- clickhouse: functions
select sumIf(id, user_id > 0) as s, quantile(0.5)(id) as q, arrayMap(x -> x + id, tags) as m, payload.1 as f, arrayJoin(tags) as t,
  argMax(id, ts) as l, dateDiff('day', ts, now()) as d, toStartOfInterval(ts, interval 1 hour) as h from db.raw.events prewhere id > 0 limit 1 by id settings max_threads = 1
=> s=events.id,events.user_id q=events.id m=events.id,events.tags f=events.payload t=events.tags l=events.id,events.ts d=events.ts h=events.ts

-- clickhouse: star modifiers
select * except (a) apply(sum), columns('^a') from db.raw.t
=> sum(b)=t.b a=t.a

-- clickhouse: any join
select b, c from db.raw.t any left join db.raw.u using a
=> b=t.b c=u.c

-- tsql fabric: apply
select j.sku, s.value as tag, v.n, o.[key] from db.raw.events e cross apply openjson(e.payload) with (sku varchar(9) '$.sku') j
  cross apply string_split(tags, ',') s cross apply (values (id), (user_id)) v (n) outer apply openjson(payload) o
=> sku=events.payload tag=events.tags n=events.id,events.user_id key=events.payload

-- tsql fabric: functions
select convert(varchar(10), ts, 120) as c, datepart(yy, ts) as y, iif(id > 0, tags, null) as i, datetrunc(month, ts) as m, datename(weekday, ts) as w,
  stuff((select ',' + b from db.raw.t for xml path('')), 1, 1, '') as s, dbo.clean(payload) as f, n = user_id, eomonth(ts) as e, datediff_big(ms, ts, getdate()) as d from db.raw.events
=> c=events.ts y=events.ts i=events.id,events.tags m=events.ts w=events.ts s=t.b f=events.payload n=events.user_id e=events.ts d=events.ts

-- tsql fabric: pivot
select p.region, [Q1], p.[Q2] as second from (select * from db.raw.sales) s pivot (sum(revenue) for quarter in ([Q1], [Q2])) as p
=> region=sales.region q1=sales.quarter,sales.revenue second=sales.quarter,sales.revenue

-- dremio: flatten and paths
select flatten(tags) as tag, e.payload['a'] as a, e.payload.b as b from db.raw.events e
=> tag=events.tags a=events.payload b=events.payload

-- tsql fabric: subquery named before it
select z = (select top 1 c from db.raw.u u where u.a = t.a order by c) from db.raw.t t
=> z=u.c

-- bigquery: structs made by subqueries
with s as (select (select as struct a, b) as r, array(select as struct a as p, b as q) as l from db.raw.t) select r.a, l[offset(0)].q, i.p from s, s.l i
=> a=t.a q=t.b p=t.a

-- bigquery: value table
select as value struct(a as p, b as q) from db.raw.t
=> p=t.a q=t.b

-- bigquery: a star over elements that may be structs
select * from db.raw.t, unnest(a) as i
=> a=t.a b=t.b i=t.a !

-- duckdb: unnest without a name
select a, unnest(b) from db.raw.t
=> a=t.a !

-- duckdb: rename in one table's star
select x.* rename (a as z), t.* rename (a as w) from db.raw.x, db.raw.t
=> z=x.a w=t.a b=t.b !

-- snowflake: dynamic pivot with names
select * from db.raw.sales pivot (sum(revenue) for quarter in (select a from db.raw.t)) p (r, q1)
=> r=sales.region q1=sales.quarter,sales.revenue

-- trino athena: renamed star and hidden columns
select t.* as (p, q), "$path" as file from db.raw.t t
=> p=t.a q=t.b file=

-- clickhouse: named lambda
with (z -> z + b) as f select f(a) as r from db.raw.t
=> r=t.a !

-- postgres duckdb: a hash of a whole row of an unknown table invents no column
select r.id, md5(r::text) as h from db.raw.x as r
=> id=x.id h= !

-- bigquery databricks spark: pipe set, drop and extend
from db.raw.orders |> set amount = amount + tax, status = id > 0 or tax > 0 |> drop tax, ordered_at |> extend amount * id z
=> id=orders.id customer_id=orders.customer_id status=orders.id,orders.tax amount=orders.amount,orders.tax z=orders.amount,orders.id,orders.tax

-- bigquery: pipe set reads the old values
from db.raw.t |> set a = b, b = a
=> a=t.b b=t.a

-- databricks spark: pipe set reads the new values
from db.raw.t |> set a = b, b = a
=> a=t.b b=t.b

-- bigquery: pipe rename
from db.raw.t |> rename a as b, b a |> distinct
=> b=t.a a=t.b

-- bigquery databricks: a table's alias outlives set and drop
from db.raw.t as s |> set a = b |> drop b |> extend s.a as old |> where s.b > 0 |> limit 3 offset 1 |> select a, old, s.b
=> a=t.b old=t.a b=t.b

-- bigquery databricks: pipe alias and joins
from db.raw.t |> extend a + b as z |> as s |> left outer join db.raw.u as w on w.a = s.a |> order by z |> select s.z, w.*
=> z=t.a,t.b a=u.a c=u.c

-- bigquery databricks: a join after a select list
select b as a from db.raw.t |> join db.raw.u using (a) |> tablesample system (1 percent)
=> a=t.b c=u.c

-- bigquery databricks: a filter after a rename
select b as a, a as b from db.raw.t union all select c, a from db.raw.u |> where a > 0 |> select distinct a
=> a=t.b,u.c

-- bigquery: pipe aggregate
from db.raw.orders |> aggregate sum(amount) as total desc, count(*) n group and order by status, date(ordered_at) as day desc nulls last
=> status=orders.status day=orders.ordered_at total=orders.amount n=

-- bigquery: pipe grouping sets
from db.raw.orders |> aggregate sum(tax) as s group by grouping sets ((status, id), (status), ()) |> aggregate group by rollup (s, id)
=> s=orders.tax id=orders.id

-- databricks: pipe group by position
from db.raw.t |> aggregate max(a) as m group by 2
=> b=t.b m=t.a

-- bigquery: pipe set operations
from db.raw.t |> union all (from db.raw.u), (select id, tax from db.raw.orders) |> except distinct (from db.raw.customers |> drop name)
=> a=orders.id,t.a,u.a b=orders.tax,t.b,u.c

-- bigquery: pipe union by name
from db.raw.t |> full outer union all by name (from db.raw.u), (select id as c from db.raw.orders)
=> a=t.a,u.a b=t.b c=orders.id,u.c

-- databricks: pipe from a table to a union
table db.raw.t |> union all table db.raw.u
=> a=t.a,u.a b=t.b,u.c

-- bigquery databricks: pipe pivots
from db.raw.sales |> set revenue = revenue + region |> pivot (sum(revenue) for quarter in ('Q1' as q1, 'Q2' as q2))
|> unpivot (v for k in (q1, q2)) as p |> select p.v, k
=> v=sales.quarter,sales.region,sales.revenue k=

-- bigquery: pipes in ctes and subqueries
with s as (from db.raw.t |> rename b as z)
from s |> with w as (from db.raw.u |> select c) |> cross join w
|> extend (from db.raw.orders o |> where o.id = s.a |> aggregate max(tax)) as m, array(from s |> select as struct a, z)[offset(0)].z as f
=> a=t.a z=t.b c=u.c m=orders.tax f=t.b

-- bigquery: a pipe in a recursive cte
with recursive r as (from db.raw.t |> union all (from r |> select b, a)) from r
=> a=t.a,t.b b=t.a,t.b

-- bigquery: pipe windows and unnest
from db.raw.events |> join unnest(tags) as tag |> window rank() over (order by ts) as n
|> extend sum(id) over w as s window w as (partition by user_id) |> select tag.name, n, s
=> name=events.tags n=events.ts s=events.id,events.user_id

-- bigquery: pipe call
from db.raw.t |> call range_sessionize('b', ['a']) as s |> select s.session_range, a |> call ml.predict(model db.raw.m) |> select a, predicted
=> a=t.a predicted=t.a,t.b !

-- bigquery: pipe match_recognize
from db.raw.t |> match_recognize (partition by a order by b measures max(b) as top pattern (up+) define up as b > prev(b))
=> a=t.a top=t.b

-- bigquery databricks: a pipe over an unknown table
from db.raw.x |> set p = p + q |> drop r |> extend k as j |> select p, j, z
=> p=x.p,x.q j=x.k z=x.z

-- bigquery: an operator that is not known
from db.raw.t |> describe
=> !

-- bigquery: change history
select * from appends(table db.raw.t, null, null) union all select a, c, _change_type, _change_is_for_update from changes(table db.raw.u, null, null)
=> a=t.a,u.a b=t.b,u.c _change_type= _change_timestamp=

-- bigquery: gap_fill
with s as (select * from db.raw.orders) select * from gap_fill(table s, bucket_width => interval 1 minute, ts_column => 'ordered_at',
  partitioning_columns => ['id'], value_columns => [('amount', 'linear')])
=> ordered_at=orders.ordered_at id=orders.id amount=orders.amount,orders.ordered_at

-- bigquery: vector_search
select base.a, query.c, distance from vector_search(table db.raw.t, 'b', (select * from db.raw.u), query_column_to_search => 'c', top_k => 2)
=> a=t.a c=u.c distance=t.b,u.c

-- bigquery: a model passes its input on
select prompt, b from ml.generate_text(model db.raw.m, (select a as prompt, b from db.raw.t), struct(1 as temperature))
=> prompt=t.a b=t.b

-- bigquery: an unknown function of a table
select p from db.udfs.scored(table db.raw.t, 1)
=> p=t.a,t.b !

-- snowflake: an unknown function of a table
select p from table(db.udfs.scored(table(db.raw.t)))
=> p=t.a,t.b !

-- databricks: an unknown function of a table
select p from scored(table(db.raw.t))
=> p=t.a,t.b !

-- bigquery databricks: match_recognize
select * from db.raw.orders match_recognize (partition by customer_id order by ordered_at measures sum(up.amount) as s pattern (up+) define up as tax > 0)
=> customer_id=orders.customer_id s=orders.amount

-- bigquery: with expression
select with(a as b + 1, z as a * 2, z + a) as v, (a).concat(b).trim() as w from db.raw.t
=> v=t.b w=t.a,t.b

-- bigquery: paths with subscripts and offsets
select i.sku, tag, n from db.raw.events e, e.payload.items[offset(user_id)].parts i left join e.tags tag with offset n
=> sku=events.payload,events.user_id tag=events.tags n=events.tags

-- redshift: paths with subscripts
select x.code, i, v, k, p from db.raw.events e left join e.payload[0].parts as x on true, e.tags.a[0].b[1] y at i,
  unpivot x.sizes[0] as v at k, unnest(e.tags) with offset as z (o, p)
=> code=events.payload i=events.tags v=events.payload k=events.payload p=events.tags

-- redshift: unpivot of an object without its keys
select v from db.raw.events e, unpivot e.payload as v
=> v=events.payload

-- databricks: streams
select s.b, u.c from stream db.raw.t as s join stream db.raw.u with (skipchangecommits) on s.a = u.a
=> b=t.b c=u.c

-- databricks: watermarks and windows
select window.start as s, max(e.id) as m, max(o.at) as l from stream(db.raw.events) watermark ts delay of interval 10 seconds e
  join stream db.raw.orders watermark timestamp(ordered_at) as at delay of interval '1' minute as o on o.id = e.id group by window(ts, '1 hour')
=> s=events.ts m=events.id l=orders.ordered_at

-- databricks: session window
select session_window.end as e from db.raw.x group by session_window(p, '1 hour')
=> e=x.p

-- databricks spark: table_changes
select * from table_changes('db.raw.t', 2, 3)
=> a=t.a b=t.b _change_type= _commit_version= _commit_timestamp=

-- databricks: versions, options and names in strings
select s.a, w.c, identifier('o.tax') as v, s.b:k?::int as k from db.raw.t@20240101000000000 s, db.raw.u with ('k' = 'v') w, identifier('db.raw' || '.orders') o
=> a=t.a c=u.c v=orders.tax k=t.b

-- databricks snowflake: names that are only known in the run
select identifier(:name) as v from db.raw.t
=> v= !

-- databricks: recursion with a limit
with recursive r max recursion level 10 as (select a from db.raw.t union all select c from r, db.raw.u) table r
=> a=t.a,u.c

-- snowflake: changes
select * from db.raw.t changes (information => default) at (offset => -60)
=> a=t.a b=t.b metadata$action= metadata$isupdate= metadata$row_id=

-- trino: exclude_columns
select * from table(exclude_columns(input => table(db.raw.t), columns => descriptor(a)))
=> b=t.b

-- snowflake: keys of an object
with s as (select object_construct('k', a, 'l', object_construct_keep_null('m', b, 'n', 1))::variant as o from db.raw.t)
select o:k::int as k, upper(o['l']:m) as m, get(o, 'l'):n as n, get_path(o, 'l.m') as p, o:other as z, o[o:k] as d from s
=> k=t.a m=t.b n= p=t.b z=t.a,t.b d=t.a,t.b

-- snowflake: keys of an object of all columns
select object_construct(*):B as b, {* exclude id}:NAME as n from db.raw.t, db.raw.customers
=> b=t.b n=customers.name

-- snowflake: a key is no evidence of a column
select o:P as p from (select object_construct(*) as o from db.raw.x)
=> p= !

-- snowflake: computed keys
select object_construct(status, amount, 'k', tax):k as v from db.raw.orders
=> v=orders.amount,orders.status,orders.tax

-- snowflake: flattened objects
with s as (select array_agg({'k': a, 'l': b}) within group (order by a) as docs, {'k': {'l': max(a)}, 'l': {'l': max(b)}} as o from db.raw.t)
select f.value:l as element, g.value:l as member, h.value:l as nested
from s, lateral flatten(input => docs) f, lateral flatten(o) g, lateral flatten(docs, recursive => true) h
=> element=t.b member=t.a,t.b nested=t.a,t.b

-- snowflake: objects whose keys differ in order
select [{'k': a, 'l': b}, {'l': a, 'k': b}][1]:k as v from db.raw.t
=> v=t.a,t.b

-- bigquery: keys of json
select json_value(j, '$.k') as k, j.l, json_value(s.l) as m, json_query(j, '$..k') as r
from (select json_object('k', a, 'l', b) as j, to_json(struct(a as k, b as l)) as s from db.raw.t)
=> k=t.a l=t.b m=t.b r=t.a,t.b

-- bigquery: a struct's field by position
select s[offset(1)].k as v from (select struct(struct(a as k) as l, struct(b as k) as m, 1 as k) as s from db.raw.t)
=> v=t.a,t.b

-- databricks: keys of maps, structs and json
select m['l'] as l, j:k as k, s.b from (select map('k', a, 'l', b) m, to_json(named_struct('k', a, 'l', b)) j, struct(*) s from db.raw.t)
=> l=t.b k=t.a b=t.b

-- postgres: keys of json
select j ->> 'k' as k, docs -> 0 ->> 'b' as b from (select jsonb_build_object('k', a, 'l', b) j, json_agg(to_jsonb(t)) docs from db.raw.t t group by 1) s
=> k=t.a b=t.b

-- redshift: keys of an object
select s.o.l from (select object('k', a, 'l', b) as o from db.raw.t) s
=> l=t.b

-- snowflake: semantic view
tables (o as db.raw.orders primary key (id) with synonyms = ('sales') comment = 'Orders', db.raw.customers primary key (id) unique (email))
relationships (placed as o (customer_id) references customers)
facts (o.twice as gross * 2, private o.gross as amount + tax comment = 'With tax', o.status as lower(status))
dimensions (customers.name as name with synonyms ('who'), o.day as o.ordered_at::date, o.state as o.status)
metrics (ratio as o.total / customers.n, o.total using (placed) as sum(o.gross), customers.n as count(id),
  o.balance non additive by (o.day desc nulls last) as sum(tax), o.running as sum(o.total) over (partition by excluding o.day order by o.day))
comment = 'All orders' ai_sql_generation 'Round it' copy grants
=> twice=orders.amount,orders.tax gross=orders.amount,orders.tax status=orders.status name=customers.name day=orders.ordered_at state=orders.status ratio=customers.id,orders.amount,orders.tax total=orders.amount,orders.tax n=customers.id balance=orders.ordered_at,orders.tax running=orders.amount,orders.ordered_at,orders.tax

-- snowflake: semantic view over a query and an unknown table
tables (s as (select b as k from db.raw.t), db.raw.x) dimensions (s.v as k, x.count as p) metrics (x.n as sum(x.count + q))
=> v=t.b count=x.p n=x.p,x.q

-- snowflake: semantic view with one name twice
tables (db.raw.t, db.raw.u) dimensions (t.a as a, u.a as a)
=> a=t.a,u.a !

-- snowflake: query of a semantic view
select * from semantic_view(db.raw.sales metrics s.revenue dimensions s.region as r, year(s.quarter) q where s.region = 'eu') as v
=> revenue=sales.revenue r=sales.region q=sales.quarter

-- snowflake: all of a logical table
select * from semantic_view(db.raw.sales dimensions region metrics s.*)
=> region=sales.region !

-- databricks: metric view
# Orders
version: 1.1
source: `db`.`raw`.`orders`
filter: status <> 'void' -- never shipped
joins:
  - name: customer
    source: db.raw.customers
    on: source.customer_id = customer.id
    joins:
      - {name: profile, source: "select user_id as id, tags from db.raw.events", using: [id]}
dimensions:
  - {name: Order Id, expr: id}
  - {name: who, expr: customer.name}
  - {name: tags, expr: customer.profile.tags}
measures:
  - name: total
    expr: |
      sum(amount)
      filter (where tax > 0)
  - {name: half, expr: measure(total) / 2}
=> order id=orders.id who=customers.name tags=events.tags total=orders.amount,orders.tax half=orders.amount,orders.tax

-- databricks: metric view whose measures have windows
version: 1.1
source: db.raw.orders
dimensions:
  - {name: Order Day, expr: date(ordered_at)}
  - {name: status, expr: status}
measures:
  - name: running
    expr: sum(amount) -- so far
    window: [{order: Order Day, range: cumulative, semiadditive: last}, {order: status, range: all, semiadditive: last}]
  - {name: half, expr: measure(running) / 2}
=> order day=orders.ordered_at status=orders.status running=orders.amount,orders.ordered_at,orders.status half=orders.amount,orders.ordered_at,orders.status

-- databricks: metric view without a source
version: 1.1
measures: [{name: n, expr: count(1)}]
=> !

-- snowflake: resample is a gap
select * from db.raw.orders resample (using ordered_at increment by interval '1 day')
=> !

-- trino athena oracle postgres: clauses of json calls
select json_exists(payload, 'lax $.a' false on error) as e,
    json_value(payload format json, '$.a' passing id as n, ts as m returning int default user_id + 1 on empty null on error) as v,
    json_query(tags, '$.b' with conditional array wrapper empty array on error) as q
from db.raw.events where json_exists(tags, '$.c' true on error)
=> e=events.payload v=events.id,events.payload,events.ts,events.user_id q=events.tags

-- oracle trino postgres mysql: json_table with clauses
select e.id, j.* from db.raw.events e, json_table(e.payload, '$.items[*]' columns (
    n for ordinality, sku varchar(9) path '$.sku' default 'x' on empty null on error,
    nested path '$.parts[*]' columns (part varchar(9) path '$' error on error))) j
=> id=events.id n=events.payload sku=events.payload part=events.payload

-- trino athena presto: arrays of rows that a cast names
with d as (select array[cast(row(id, amount) as row(p int, q int))] as x, status, tax from db.raw.orders)
select q, sku, tag from d cross join unnest(x)
cross join unnest(cast(json_parse(status) as array(row(sku varchar, n int))))
cross join unnest(try_cast(json_parse(tax) as array(row(tag varchar, m int))))
=> q=orders.amount sku=orders.status tag=orders.tax

-- duckdb: a cast that may go by name
with d as (select cast({'q': a, 'p': b} as struct(p int, q int)) as s from db.raw.t) select s.p as p from d
=> p=t.a,t.b

-- clickhouse: lookups in dictionaries and join tables
select dictGet('db.raw.customers', 'name', customer_id) as n, dictGetOrDefault(db.raw.customers, ('name', 'email'), id, status) as d,
    joinGet('db.raw.u', 'c', id) as j, dictHas('db.raw.u', tax) as h
from db.raw.orders
=> n=customers.name,orders.customer_id d=customers.email,customers.name,orders.id,orders.status j=orders.id,u.c h=orders.tax,u.a,u.c

-- clickhouse: a lookup of a computed attribute is a gap
select dictGet('db.raw.customers', status, id) as n from db.raw.orders
=> n=orders.id,orders.status !

-- clickhouse: nested structures
with n as (select a as `tags.k`, b as `tags.v` from db.raw.t)
select tags.k as k, g.v as v, n.tags.v as whole from n array join tags as g
=> k=t.a v=t.b whole=t.b

-- clickhouse: a nested structure joined in place
with n as (select a as `tags.k`, b as `tags.v` from db.raw.t) select tags.v as v from n left array join tags
=> v=t.b

-- tsql fabric: files and linked servers
select o.id, r.rate, city, q.z from db.raw.orders o
join openrowset(bulk ('a.csv'), format = 'csv') with (id int, rate decimal(9, 2) 2, city varchar(9) collate Latin1_General_100_BIN2) as r on r.id = o.id
cross join openquery(remote, 'select 1 as z') as q
=> id=orders.id rate= city= z= !

-- postgres: rows from
select x.* from db.raw.events e cross join lateral
rows from (jsonb_each(e.payload), unnest(e.tags), jsonb_to_recordset(e.ts) as (p int)) with ordinality as x (k, v, tag, p, n)
=> k=events.payload v=events.payload tag=events.tags p=events.ts n=events.payload,events.tags,events.ts

-- postgres: rows from a function of unknown width
select x.p, x.q from db.raw.t, rows from (spread(a), unnest(b)) as x (p, q)
=> p=t.a,t.b q=t.a,t.b

-- databricks spark: outer generators
select x.* from db.raw.events, lateral variant_explode_outer(payload) as x
=> pos=events.payload key=events.payload value=events.payload

-- oracle: keep and minus
select max(status) keep (dense_rank last order by ordered_at) as s from db.raw.orders minus select a from db.raw.t
=> s=orders.ordered_at,orders.status
