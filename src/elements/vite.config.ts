import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

// One file with React inside, which works as a script, as a module and as an import.
export default defineConfig({
  root: import.meta.dirname,
  plugins: [react()],
  define: { "process.env.NODE_ENV": '"production"' },
  build: {
    outDir: "../../public",
    emptyOutDir: false,
    lib: {
      entry: "index.tsx",
      formats: ["iife"],
      name: "countersign",
      fileName: () => "elements.js",
    },
    // For older browsers, light-dark() is rewritten in a way that ignores an inherited scheme.
    cssTarget: "chrome123",
    license: { fileName: "elements.licenses.txt" },
  },
});
