using System.Runtime.InteropServices;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>What the log needs from the operating system and the runtime doesn't give.</summary>
internal static partial class Disk
{
    private const int Eintr = 4;
    private const int Einval = 22;
    private const int Erofs = 30;
    private const int LinuxCloseOnExec = 0x80000;
    private const uint LinuxStartWriteOut = 2;
    private const int LinuxDontNeed = 4;
    private const int MacCloseOnExec = 0x1000000;
    private const int MacFullFsync = 51;
    private const uint WindowsGenericWrite = 0x40000000;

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

    /// <summary>Flushes what another process has written to a file that is open here only for reading.</summary>
    /// <exception cref="IOException">It may not be on the disk.</exception>
    public static void FlushForReader(SafeFileHandle file)
    {
        if (OperatingSystem.IsWindows())
        {
            // Windows flushes only through a handle that may write. A reader without that right has to trust the server.
            using SafeFileHandle writable = ReOpenFile(file, WindowsGenericWrite, FileShare.ReadWrite | FileShare.Delete, 0);
            if (!writable.IsInvalid)
                Flush(writable);

            return;
        }

        try
        {
            Flush(file);
        }
        catch (IOException error) when (error.HResult is Einval or Erofs)
        {
            // A file system that can't be written has nothing to flush.
        }
    }

    /// <summary>Opens a directory for <see cref="FlushDirectory"/>. Null on Windows, which has no such flush.</summary>
    public static SafeFileHandle? OpenDirectory(string path)
    {
        if (OperatingSystem.IsWindows())
        {
            return null;
        }

        int descriptor = open(path, OperatingSystem.IsLinux() ? LinuxCloseOnExec : OperatingSystem.IsMacOS() ? MacCloseOnExec : 0);
        ThrowIfFailed(descriptor < 0 ? Marshal.GetLastPInvokeError() : 0, $"opening {path}");
        return new SafeFileHandle(descriptor, ownsHandle: true);
    }

    /// <summary>Makes a new or changed name in a directory survive a power cut.</summary>
    public static void FlushDirectory(SafeFileHandle? directory)
    {
        int error = directory is null ? 0 : ErrorOf(fsync, directory);

        // EINVAL: this file system has no such flush, as on some network and virtual-machine shares.
        ThrowIfFailed(error == Einval ? 0 : error, "flushing its folder");
    }

    /// <summary>Whether an open file has lost its name, so that it will be lost when its handle closes. Null where the system doesn't say.</summary>
    public static bool? IsDeleted(SafeFileHandle file) => OperatingSystem.IsLinux()
        ? new FileInfo($"/proc/self/fd/{file.DangerousGetHandle()}").LinkTarget?.EndsWith(" (deleted)", StringComparison.Ordinal)
        : null;

    /// <summary>Whether an exception comes from the file system, and not from a bug of ours.</summary>
    public static bool IsFileSystemError(Exception error) => error is IOException or UnauthorizedAccessException;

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

    [LibraryImport("kernel32")]
    private static partial SafeFileHandle ReOpenFile(SafeFileHandle file, uint access, FileShare share, uint flags);
}
