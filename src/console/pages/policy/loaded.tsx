import type { ReactNode } from "react";
import type { SWRResponse } from "swr";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";

interface LoadedProps<T> {
  from: SWRResponse<T, Error>;
  children(data: T): ReactNode;
}

/** A refresh that fails is shown above what was loaded, so that a form in use stays. */
export function Loaded<T>({ from: { data, error, mutate }, children }: LoadedProps<T>): ReactNode {
  return (
    <>
      <ErrorNotice error={error} retry={mutate} />
      {data === undefined ? !error && <Loading /> : children(data)}
    </>
  );
}
