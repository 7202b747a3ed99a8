using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>Hands a page's memory back to the system while its address stays readable.</summary>
internal static unsafe partial class SystemMemory
{
    private const int DontNeed = 4;

    public static bool CanReleasePages { get; } = OperatingSystem.IsLinux() && Environment.SystemPageSize <= PagePool.PageBytes;

    /// <summary>The page loses its content. Returns false if the system refuses, as it does for locked memory.</summary>
    public static bool TryRelease(byte* page) => Advise(page, PagePool.PageBytes, DontNeed) == 0;

    [LibraryImport("libc", EntryPoint = "madvise")]
    private static partial int Advise(byte* start, nuint bytes, int advice);
}
