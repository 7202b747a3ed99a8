using System.Runtime.InteropServices;
using System.Text;

namespace TcpKv.Engine.Interop;

/// <summary>Tells a socket's file from any other, which .NET has no call for.</summary>
internal static unsafe class FileKind
{
    private const int WorkingFolder = -100;
    private const int DontFollowLinks = 0x100;
    private const int WantType = 1;
    private const int TypeMask = 0xF000;
    private const int SocketType = 0xC000;
    private const int LinuxNoSuchDevice = 6;
    private const int BsdNotSupportedOnSocket = 102;

    public static bool IsSocket(string path)
    {
        if (Libc.IsSupportedLinux)
        {
            Status status;
            fixed (byte* name = Encoding.UTF8.GetBytes(path + '\0'))
                return Libc.TryStatx(WorkingFolder, name, DontFollowLinks, WantType, &status) && (status.Mode & TypeMask) == SocketType;
        }

        var file = new FileInfo(path);
        if (!file.Exists || file.LinkTarget is not null || file.Length != 0) return false;
        if (OperatingSystem.IsWindows()) return file.Attributes.HasFlag(FileAttributes.ReparsePoint);

        try
        {
            File.OpenHandle(path, FileMode.Open, FileAccess.ReadWrite).Dispose();
            return false;
        }
        catch (IOException error)
        {
            return error.HResult == (OperatingSystem.IsLinux() ? LinuxNoSuchDevice : BsdNotSupportedOnSocket);
        }
    }

    [StructLayout(LayoutKind.Explicit, Size = 256)]
    private readonly struct Status
    {
        [FieldOffset(28)] public readonly ushort Mode;
    }
}
