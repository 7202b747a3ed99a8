using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>Linux's error numbers, negated: the form in which <see cref="Libc"/> and io_uring both return them.</summary>
internal static class Errno
{
    public const int NotPermitted = -1;
    public const int Interrupted = -4;
    public const int WouldBlock = -11;
    public const int NoMemory = -12;
    public const int Busy = -16;
    public const int Invalid = -22;
    public const int SystemOutOfFiles = -23;
    public const int ProcessOutOfFiles = -24;
    public const int NotImplemented = -38;
    public const int NoBuffers = -105;
    public const int Canceled = -125;

    /// <summary>Turns the -1 of the call just made into its negated error number.</summary>
    public static int Or(long result) => result < 0 ? -Marshal.GetLastPInvokeError() : (int)result;

    public static string Describe(int error) => Marshal.GetPInvokeErrorMessage(-error);

    /// <summary>For a call that fails only if the process is out of a resource, or the engine is wrong.</summary>
    public static int ThrowIfFailed(int result, string call) =>
        result >= 0 ? result : throw new IOException($"{call} failed: {Describe(result)}");
}
