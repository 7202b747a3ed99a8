using System.Runtime.InteropServices;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>What the log needs from the operating system and the runtime doesn't give.</summary>
internal static partial class Disk
{
    private const int Eintr = 4;
    private const int Eacces = 13;
    private const int Einval = 22;
    private const int LinuxOpenCloseOnExec = 0x80000;
    private const int LinuxSetOpenFileLock = 37;
    private const short LinuxWriteLock = 1;
    private const uint LinuxStartWriteOut = 2;
    private const int LinuxDontNeed = 4;
    private const int MacFullFsync = 51;
    private const int TryLockSection = 2;

    private static int Eagain => OperatingSystem.IsLinux() ? 11 : 35;

    /// <summary>Returns once the file's bytes and length are on the disk.</summary>
    /// <exception cref="IOException">They may not be.</exception>
    public static void Flush(SafeFileHandle file)
    {
        if (OperatingSystem.IsWindows())
        {
            RandomAccess.FlushToDisk(file);
            return;
        }

        // On Unix, FlushToDisk passes over some of fsync's errors, and an acknowledgement must rest on all of them.
        // Not every macOS file system has the full flush; those get the plain one.
        int error = OperatingSystem.IsLinux() ? ErrorOf(fdatasync, file)
            : OperatingSystem.IsMacOS() && fcntl(file, MacFullFsync) == 0 ? 0
            : ErrorOf(fsync, file);
        ThrowIfFailed(error, "flushing to disk");
    }

    /// <summary>Makes a new or changed name in a directory survive a power cut. Windows has no such call.</summary>
    public static void FlushDirectory(string path)
    {
        if (OperatingSystem.IsWindows())
        {
            return;
        }

        int descriptor = open(path, OperatingSystem.IsLinux() ? LinuxOpenCloseOnExec : 0);
        ThrowIfFailed(descriptor < 0 ? Marshal.GetLastPInvokeError() : 0, $"opening {path}");
        using var directory = new SafeFileHandle(descriptor, ownsHandle: true);
        int error = ErrorOf(fsync, directory);

        // EINVAL: this file system has no such flush, as on some network and virtual-machine shares.
        ThrowIfFailed(error == Einval ? 0 : error, $"flushing {path}");
    }

    /// <summary>A hint that sets the disk to work on a range now. Any failure shows in <see cref="Flush"/>.</summary>
    public static void StartWriteOut(SafeFileHandle file, long offset, long length)
    {
        if (OperatingSystem.IsLinux() && Environment.Is64BitProcess)
        {
            _ = sync_file_range(file, offset, length, LinuxStartWriteOut);
        }
    }

    /// <summary>A hint that the kernel may stop caching a range that has been flushed.</summary>
    public static void DropFromCache(SafeFileHandle file, long offset, long length)
    {
        if (OperatingSystem.IsLinux() && Environment.Is64BitProcess)
        {
            _ = posix_fadvise(file, offset, length, LinuxDontNeed);
        }
    }

    /// <summary>Keeps other servers, but no reader, away from a file until it is closed.</summary>
    /// <remarks>
    /// FileShare.None would be flock, which every reader written in .NET trips over. On Windows the share mode
    /// that the file was opened with is the lock.
    /// </remarks>
    public static void Lock(SafeFileHandle file)
    {
        if (OperatingSystem.IsWindows())
        {
            return;
        }

        int error = OperatingSystem.IsLinux()
            ? ErrorOf(static file => fcntl(file, LinuxSetOpenFileLock, new WholeFileLock(LinuxWriteLock)), file)
            : ErrorOf(static file => lockf(file, TryLockSection, 0), file);
        if (error == Eagain || error == Eacces)
        {
            throw new IOException("another server is using it");
        }

        ThrowIfFailed(error, "locking it");
    }

    private static int ErrorOf(Func<SafeFileHandle, int> call, SafeFileHandle file)
    {
        int error;
        do
        {
            error = call(file) == 0 ? 0 : Marshal.GetLastPInvokeError();
        }
        while (error == Eintr);
        return error;
    }

    private static void ThrowIfFailed(int error, string action)
    {
        if (error != 0)
        {
            throw new IOException($"{action} failed: {Marshal.GetPInvokeErrorMessage(error)}", error);
        }
    }

    [LibraryImport("libc", SetLastError = true, StringMarshalling = StringMarshalling.Utf8)]
    private static partial int open(string path, int flags);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int fsync(SafeFileHandle file);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int fdatasync(SafeFileHandle file);

    [LibraryImport("libc")]
    private static partial int sync_file_range(SafeFileHandle file, long offset, long length, uint flags);

    [LibraryImport("libc")]
    private static partial int posix_fadvise(SafeFileHandle file, long offset, long length, int advice);

    [LibraryImport("libc")]
    private static partial int fcntl(SafeFileHandle file, int command);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int fcntl(SafeFileHandle file, int command, in WholeFileLock request);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int lockf(SafeFileHandle file, int command, long length);

    /// <summary>Linux's struct flock. Zeros after the type mean from the start to wherever the file grows.</summary>
    [StructLayout(LayoutKind.Sequential)]
    private readonly record struct WholeFileLock(short Type, short Whence = 0, long Start = 0, long Length = 0, int ProcessId = 0);
}
