/** Totals, resource types, the webhook, the sink and channels. What one of these opens depends on whoever reads it. */

import {
  type CompiledBundle,
  type ResourceType,
  type Total,
  withInherited,
} from "../../core/policy/compile.ts";
import type { AuditSink, Channel, Webhook } from "../../core/policy/spec.ts";
import { isSameJson } from "../../core/protocol/json.ts";
import { formatDuration } from "../../core/protocol/time.ts";
import {
  about,
  altered,
  type Change,
  type ChangeDetail,
  change,
  grown,
  paired,
  switched,
  without,
} from "./change.ts";
import type { DiffContext } from "./tools.ts";

export function diffTotal(
  was: Total | undefined,
  now: Total | undefined,
  context: DiffContext,
): ChangeDetail[] {
  if (!now) return change("may_widen", "is removed, so it limits nothing");
  if (!was)
    return change(context.isRead("totals") ? "may_widen" : "other", "is new, and counts from 0");
  const toolsOf = ({ tools }: Total): string => [...new Set(tools)].sort().join(", ");
  const [sum, newSum] = [was.sum.source, now.sum.source];
  const [window, newWindow] = [was.windowMs, now.windowMs].map(formatDuration);
  const length = now.windowMs < was.windowMs ? "shorter" : "longer";
  return [
    ...altered("may_widen", "counts other tools", toolsOf(was), toolsOf(now)),
    ...(context.expressions.areSame(sum, newSum)
      ? []
      : altered("may_widen", "adds up something else", sum, newSum)),
    ...altered("may_widen", "is kept for another group of calls", was.per, now.per),
    ...altered("may_widen", `has a ${length} window`, window, newWindow),
  ];
}

export function diffResourceType(
  was: ResourceType | undefined,
  now: ResourceType | undefined,
): ChangeDetail[] {
  if (!was || !now) return change("other", was ? "is removed" : "is new");
  const fields = paired(was.fields, now.fields).flatMap(([name, old, fresh]) =>
    old
      ? altered("may_widen", `takes other values for the attribute ${name}`, old, fresh)
      : change("other", `has the new attribute ${name}`),
  );
  const columns = paired(was.columns, now.columns).flatMap(([name, old, fresh]) => {
    const usual = name === "tenantId" ? "tenant_id" : name;
    return altered("may_widen", `reads ${name} from another column`, old ?? usual, fresh ?? usual);
  });
  return [...fields, ...columns];
}

export function diffWebhook(was: Webhook | undefined, now: Webhook | undefined): ChangeDetail[] {
  if (!now) return was ? change("narrows", "is removed") : [];
  const moved = altered("widens", "tells a new address of approval requests", was?.url, now.url);
  if (!was) return moved;
  return [
    ...moved,
    ...altered("may_widen", "is signed with another secret", was.secret.secret, now.secret.secret),
    ...altered("may_widen", "sends approvers to another console", was.consoleUrl, now.consoleUrl),
    ...switched(
      was.details === true,
      now.details === true,
      "is now sent each call's summary and recipients",
      "is no longer sent summaries and recipients",
    ),
  ];
}

export function diffAuditSink(
  was: AuditSink | undefined,
  now: AuditSink | undefined,
): ChangeDetail[] {
  if (!now) return was ? change("may_widen", "is removed, so events are no longer posted") : [];
  const moved = altered(
    "widens",
    "posts every tenant's events to a new address",
    was?.url,
    now.url,
  );
  if (!was) return moved;
  const isSame = isSameJson(was.headers ?? {}, now.headers ?? {});
  return [
    ...moved,
    ...altered("other", "has another format", was.format, now.format),
    ...(isSame ? [] : change("may_widen", "is sent other headers")),
  ];
}

export function diffChannel(was: Channel | undefined, now: Channel | undefined): ChangeDetail[] {
  if (!now) return change("narrows", "is removed");
  if (!was) return change("widens", `is new, and takes answers for ${now.tenants.join(", ")}`);
  const settingsOf = ({ tenants: _, ...settings }: Channel): Map<string, string> =>
    new Map(
      Object.entries(settings).map(([key, it]) => [key, typeof it === "object" ? it.secret : it]),
    );
  return [
    ...grown(was.tenants, now.tenants, "now serves", "no longer serves"),
    ...paired(settingsOf(was), settingsOf(now)).flatMap(([key, old, fresh]) =>
      altered("may_widen", `has another ${key}`, old, fresh),
    ),
  ];
}

const TESTED = "which a condition tests, so a restriction may stop applying";

export function diffRoles(
  was: CompiledBundle,
  now: CompiledBundle,
  isTested: (role: string) => boolean,
): Change[] {
  /** Only changed links are followed: an heir's gain is told once, at the role that it inherits. */
  function links(old: readonly string[], fresh: readonly string[], verb: string): ChangeDetail[] {
    const [added, removed] = [without(fresh, old), without(old, fresh)];
    if (added.length + removed.length === 0) return [];
    const gained = without(withInherited(now, added), withInherited(was, old));
    const lost = without(withInherited(was, removed), withInherited(now, fresh));
    return [
      ...gained.flatMap((role) =>
        change("widens", `now ${verb} ${role}, with all that it may do and approve`),
      ),
      ...lost.flatMap((role) =>
        isTested(role)
          ? change("may_widen", `no longer ${verb} ${role}, ${TESTED}`)
          : change("narrows", `no longer ${verb} ${role}`),
      ),
    ];
  }

  return [
    ...about(
      "everybody (defaultRoles)",
      links(was.defaultRoles, now.defaultRoles, "holds the role"),
    ),
    ...paired(was.roles, now.roles).flatMap(([role, old, fresh]) =>
      about(`role ${role}`, [
        ...(old && fresh ? [] : existence(fresh !== undefined, isTested(role))),
        ...links(old ?? [], fresh ?? [], "inherits"),
      ]),
    ),
  ];
}

/** A token's or a membership's role is ignored while the bundle lacks it. */
function existence(isNew: boolean, isTested: boolean): ChangeDetail[] {
  const happened = isNew ? "is new" : "is removed";
  if (isTested) return change("may_widen", `${happened}, and a condition tests who holds it`);
  return change(isNew ? "other" : "narrows", happened);
}
