using System.Runtime.InteropServices;
using Microsoft.Diagnostics.Runtime;

namespace TcpKv.Soak;

/// <summary>
/// Finds the buffers that wait in a server's pools, by reading its heap. A pool grows whenever a burst is larger than any
/// before it, which may be in any round. A buffer that has leaked is in no pool, so this tells the two apart.
/// </summary>
internal static class BufferPools
{
    // ClrMD reads a heap through this native library of the runtime, which isn't made for several threads.
    private static readonly Lock Gate = new();

    // ClrMD unloads the library after each use, but a thread that has used it calls into it as it ends. So it is kept loaded.
    static BufferPools() => NativeLibrary.Load("mscordaccore", typeof(object).Assembly, DllImportSearchPath.AssemblyDirectory);

    /// <summary>The bytes that each type of pool holds. The server must be idle, and have just collected its garbage.</summary>
    public static SortedDictionary<string, long> Measure(int processId)
    {
        using Lock.Scope scope = Gate.EnterScope();
        using var process = DataTarget.AttachToProcess(processId, suspend: false);
        using ClrRuntime runtime = process.ClrVersions.Single().CreateRuntime();
        var bytesByPool = new SortedDictionary<string, long>(StringComparer.Ordinal);
        var seen = new HashSet<ulong>();
        foreach (ClrObject pool in runtime.Heap.EnumerateObjects().Where(IsPool))
        {
            string name = pool.Type!.Name!.Split('<', '+')[0].Split('.')[^1];
            bytesByPool[name] = bytesByPool.GetValueOrDefault(name) + BufferBytesIn(pool, seen);
        }

        // Every server uses the runtime's shared pool.
        Assert.NotEmpty(bytesByPool);
        return bytesByPool;
    }

    private static bool IsPool(ClrObject candidate) =>
        candidate.Type is { BaseType.Name: "System.Buffers.ArrayPool<System.Byte>" } or { Name: "TcpKv.AspNetCore.Pipes.BlockPool+SizeClass" };

    private static long BufferBytesIn(ClrObject holder, HashSet<ulong> seen)
    {
        if (!seen.Add(holder.Address))
            return 0;
        return holder.Type?.Name == "System.Byte[]"
            ? (long)holder.Size
            : holder.EnumerateReferences(considerDependantHandles: false).Where(held => !IsPool(held)).Sum(held => BufferBytesIn(held, seen));
    }
}
