import type { ReactElement } from "react";
import { useRoute } from "../../route.ts";
import { LinkedRequest } from "./linked-request.tsx";
import { RequestList } from "./request-list.tsx";
import "../../ui/approval-request.css";
import "./inbox.css";

export function InboxPage(): ReactElement {
  const { rest, query } = useRoute();
  const [id] = rest;
  const after = query.get("after") ?? "";
  return (
    <div className="inbox stack">
      {id ? <LinkedRequest key={id} id={id} /> : <RequestList key={after} after={after} />}
    </div>
  );
}
