using TcpKv.Engine.Interop;

namespace TcpKv.Testing;

/// <summary>For tests that open thousands of sockets, and must skip where they can't.</summary>
public static class OpenFiles
{
    /// <summary>How many descriptors this process, and each child of it, may hold.</summary>
    public static int Limit => Libc.OpenFileLimit();
}
