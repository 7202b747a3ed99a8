using System.Runtime.InteropServices;
using System.Runtime.Versioning;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>Keeps other servers, but no reader, away from a log.</summary>
/// <remarks>
/// Every reader written in .NET takes a shared flock, and on macOS and NFS that clashes with an exclusive lock of any
/// kind. So the exclusive lock is on a file of its own, which also lasts through rotations. The log itself only gets a
/// mark, for servers that reach it through another folder, as with a hard link or a mount of the one file.
/// </remarks>
internal static partial class WriterLock
{
    private const int LinuxEagain = 11;
    private const int LinuxEacces = 13;
    private const int BsdEagain = 35;
    private const int WindowsSharingViolation = unchecked((int)0x80070020);
    private const int WindowsLockViolation = unchecked((int)0x80070021);
    private const int LinuxGetOpenFileLock = 36;
    private const int LinuxSetOpenFileLock = 37;
    private const short LinuxReadLock = 0;
    private const short LinuxWriteLock = 1;
    private const short LinuxNoLock = 2;

    // Past the end of any log, since on Windows a locked byte can't be read.
    private const long MarkOffset = 1L << 62;

    /// <summary>Locks a hidden file beside the log. Null if the folder takes no new file, in which case only <see cref="Mark"/> protects the log.</summary>
    /// <exception cref="IOException">Another server has the log.</exception>
    public static SafeFileHandle? Take(string logPath)
    {
        string target = LogFile.FollowLinks(logPath);
        string path = Path.Join(Path.GetDirectoryName(target), $".{Path.GetFileName(target)}.lock");
        try
        {
            return File.OpenHandle(path, FileMode.OpenOrCreate, FileAccess.Write, FileShare.None, FileOptions.DeleteOnClose);
        }
        catch (IOException error) when (IsHeldByAnother(error))
        {
            throw InUse();
        }
        catch (Exception error) when (Disk.IsFileSystemError(error) && (OperatingSystem.IsLinux() || OperatingSystem.IsWindows()))
        {
            return null;
        }
    }

    /// <summary>Marks the file as a server's until it is closed.</summary>
    /// <exception cref="IOException">Another server has the log.</exception>
    public static void Mark(FileStream log)
    {
        bool isOurs = OperatingSystem.IsLinux() ? TryMarkOnLinux(log.SafeFileHandle)
            : !OperatingSystem.IsWindows() || TryMarkOnWindows(log);
        if (!isOurs)
            throw InUse();
    }

    private static bool IsHeldByAnother(IOException error) => OperatingSystem.IsWindows()
        ? error.HResult is WindowsSharingViolation or WindowsLockViolation
        : error.HResult == (OperatingSystem.IsLinux() ? LinuxEagain : BsdEagain);

    private static IOException InUse() => new("another server is using it");

    [SupportedOSPlatform("windows")]
    private static bool TryMarkOnWindows(FileStream log)
    {
        try
        {
            log.Lock(MarkOffset, 1);
            return true;
        }
        catch (IOException error) when (IsHeldByAnother(error))
        {
            return false;
        }
    }

    // The mark is a shared lock on one byte, which stands in no reader's way. Having set ours, we ask for anyone else's.
    private static bool TryMarkOnLinux(SafeFileHandle log)
    {
        var mark = new RangeLock(LinuxReadLock, Whence: 0, MarkOffset, Length: 1);
        if (fcntl(log, LinuxSetOpenFileLock, ref mark) != 0)
            return Marshal.GetLastPInvokeError() is not (LinuxEagain or LinuxEacces);

        // On NFS the answer may be a reader's flock, which covers the whole file.
        RangeLock other = mark with { Type = LinuxWriteLock };
        return fcntl(log, LinuxGetOpenFileLock, ref other) != 0 || other.Type == LinuxNoLock || other.Start != MarkOffset;
    }

    [LibraryImport("libc", SetLastError = true)]
    private static partial int fcntl(SafeFileHandle file, int command, ref RangeLock request);

    /// <summary>Linux's struct flock.</summary>
    [StructLayout(LayoutKind.Sequential)]
    private readonly record struct RangeLock(short Type, short Whence, long Start, long Length, int ProcessId = 0);
}
