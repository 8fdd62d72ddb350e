/** Totals, resource types and the webhook. What one of these opens depends on whoever reads it. */

import type { ResourceType } from "../../core/policy/resource-type.ts";
import type { Webhook } from "../../core/policy/spec.ts";
import type { Total } from "../../core/policy/totals.ts";
import { formatDuration } from "../../core/protocol/time.ts";
import { altered, type Finding, finding, paired } from "./change.ts";
import type { Setting } from "./tools.ts";

export function diffTotal(
  was: Total | undefined,
  now: Total | undefined,
  setting: Setting,
): Finding[] {
  if (!now) return finding("may_widen", "is removed, so it limits nothing");
  if (!was)
    return finding(setting.isRead("totals") ? "may_widen" : "other", "is new, and counts from 0");
  const toolsOf = ({ tools }: Total): string => [...new Set(tools)].sort().join(", ");
  const [sum, newSum] = [was.sum.source, now.sum.source];
  const length = now.windowMs < was.windowMs ? "shorter" : "longer";
  return [
    ...altered("may_widen", "counts other tools", toolsOf(was), toolsOf(now)),
    ...(setting.expressions.areSame(sum, newSum)
      ? []
      : altered("may_widen", "adds up something else", sum, newSum)),
    ...altered("may_widen", "is kept for another group of calls", was.per, now.per),
    ...altered(
      "may_widen",
      `has a ${length} window`,
      formatDuration(was.windowMs),
      formatDuration(now.windowMs),
    ),
  ];
}

export function diffResourceType(
  was: ResourceType | undefined,
  now: ResourceType | undefined,
): Finding[] {
  if (!was || !now) return finding("other", was ? "is removed" : "is new");
  const fields = paired(was.fields, now.fields).flatMap(([name, old, fresh]) =>
    old
      ? altered("may_widen", `takes other values for the attribute ${name}`, old, fresh)
      : finding("other", `has the new attribute ${name}`),
  );
  const columns = paired(was.columns, now.columns).flatMap(([name, old, fresh]) => {
    const usual = name === "tenantId" ? "tenant_id" : name;
    return altered("may_widen", `reads ${name} from another column`, old ?? usual, fresh ?? usual);
  });
  return [...fields, ...columns];
}

export function diffWebhook(was: Webhook | undefined, now: Webhook | undefined): Finding[] {
  if (!now) return was ? finding("narrows", "is removed") : [];
  const moved = altered("widens", "tells a new address of questions", was?.url, now.url);
  if (!was) return moved;
  return [
    ...moved,
    ...altered("may_widen", "is signed with another secret", was.secret.secret, now.secret.secret),
    ...altered("may_widen", "sends approvers to another console", was.consoleUrl, now.consoleUrl),
  ];
}
