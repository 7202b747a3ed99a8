using System.Runtime.InteropServices;
using Microsoft.Win32.SafeHandles;
using TcpKv.Storage.Log;

namespace TcpKv.Cli.ReadLog;

/// <summary>What has become of the bytes written to standard output. Only Linux tells; elsewhere, written counts as read.</summary>
internal static partial class StandardOutput
{
    private const int Descriptor = 1;
    private const int GetPipeSize = 1032;
    private const uint BytesToSend = 0x5411;
    private const uint BytesToRead = 0x541B;
    private const short PollError = 8;
    private const short PollHangUp = 16;

    private static readonly bool IsPipe = OperatingSystem.IsLinux() && fcntl(Descriptor, GetPipeSize) > 0;

    public static bool HasReaderGone => (Poll() & (PollError | PollHangUp)) != 0;

    /// <summary>At least as many bytes as still lie in the pipe or socket.</summary>
    public static int CountUnread()
    {
        if (!OperatingSystem.IsLinux() || ioctl(Descriptor, IsPipe ? BytesToRead : BytesToSend, out int count) != 0)
            return 0;

        // A socket forgets what a peer that has gone left unread, and shows an error instead.
        return !IsPipe && (Poll() & PollError) != 0 ? int.MaxValue : count;
    }

    /// <summary>If the output is a file, returns once it is on the disk.</summary>
    public static void FlushToDisk()
    {
        if (!OperatingSystem.IsLinux())
            return;

        using var output = new SafeFileHandle(Descriptor, ownsHandle: false);
        Disk.FlushForReader(output);
    }

    private static short Poll()
    {
        var request = new PollRequest(Descriptor);
        return OperatingSystem.IsLinux() && poll(ref request, 1, 0) > 0 ? request.Happened : default;
    }

    [LibraryImport("libc")]
    private static partial int fcntl(int descriptor, int command);

    [LibraryImport("libc")]
    private static partial int ioctl(int descriptor, nuint request, out int value);

    [LibraryImport("libc")]
    private static partial int poll(ref PollRequest request, nuint count, int timeoutMs);

    [StructLayout(LayoutKind.Sequential)]
    private readonly record struct PollRequest(int Descriptor, short Wanted = 0, short Happened = 0);
}
