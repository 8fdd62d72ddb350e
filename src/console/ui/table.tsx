import type { ComponentProps, ReactNode } from "react";

interface TableProps extends ComponentProps<"table"> {
  headings: string[];
}

/** Its children are its rows. Where it is too wide for the page, it scrolls. */
export function Table({ headings, className = "", children, ...rest }: TableProps): ReactNode {
  return (
    <div className="table-scroll">
      <table className={`table ${className}`} {...rest}>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
