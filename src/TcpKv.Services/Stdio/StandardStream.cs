using System.Runtime.InteropServices;

namespace TcpKv.Services.Stdio;

/// <summary>
/// The process's standard input or output, as bytes. It waits when the parent has made the descriptor non-blocking, as
/// Node.js does, where the console's own input would throw. And it reports a reader that has gone, which the console's
/// own output hides. No call can be cancelled once it has begun.
/// </summary>
internal sealed partial class StandardStream : Stream
{
    private const int Input = 0;
    private const int Output = 1;
    private const int Eintr = 4;
    private const int Epipe = 32;
    private const short PollIn = 1;
    private const short PollOut = 4;
    private const int WindowsOutput = -11;
    private const int WindowsBrokenPipe = 109;
    private const int WindowsNoData = 232;
    private const int WindowsPipeNotConnected = 233;

    private readonly int _descriptor;

    private StandardStream(int descriptor) => _descriptor = descriptor;

    public override bool CanRead => _descriptor == Input;

    public override bool CanWrite => _descriptor == Output;

    public override bool CanSeek => false;

    public override long Length => throw new NotSupportedException();

    public override long Position
    {
        get => throw new NotSupportedException();
        set => throw new NotSupportedException();
    }

    private static int Eagain => OperatingSystem.IsLinux() ? 11 : 35;

    public static Stream OpenInput() => OperatingSystem.IsWindows() ? Console.OpenStandardInput() : new StandardStream(Input);

    public static Stream OpenOutput() => new StandardStream(Output);

    /// <summary>Whether a write failed only because its reader had seen enough, as <c>head</c> does.</summary>
    public static bool IsBrokenPipe(IOException error) => OperatingSystem.IsWindows()
        ? error.HResult is WindowsBrokenPipe or WindowsNoData or WindowsPipeNotConnected
        : error.HResult == Epipe;

    public override int Read(byte[] buffer, int offset, int count) => Read(buffer.AsSpan(offset, count));

    public override int Read(Span<byte> buffer)
    {
        nint count;
        while ((count = read(_descriptor, buffer, buffer.Length)) < 0)
            WaitOrThrow(PollIn);

        return (int)count;
    }

    public override void Write(byte[] buffer, int offset, int count) => Write(buffer.AsSpan(offset, count));

    public override void Write(ReadOnlySpan<byte> buffer)
    {
        while (!buffer.IsEmpty)
            buffer = buffer[WriteSome(buffer)..];
    }

    public override void Flush()
    {
    }

    public override long Seek(long offset, SeekOrigin origin) => throw new NotSupportedException();

    public override void SetLength(long value) => throw new NotSupportedException();

    private int WriteSome(ReadOnlySpan<byte> bytes)
    {
        if (OperatingSystem.IsWindows())
        {
            nint handle = GetStdHandle(WindowsOutput);
            return WriteFile(handle, bytes, bytes.Length, out int written, 0) ? written : throw Failure(Marshal.GetLastPInvokeError());
        }

        nint count;
        while ((count = write(_descriptor, bytes, bytes.Length)) < 0)
            WaitOrThrow(PollOut);

        return (int)count;
    }

    private void WaitOrThrow(short readiness)
    {
        int error = Marshal.GetLastPInvokeError();
        if (error == Eagain)
        {
            // Whatever ends the wait, the next read or write tells what it was.
            var request = new PollRequest(_descriptor, readiness);
            _ = poll(ref request, 1, -1);
        }
        else if (error != Eintr)
        {
            throw Failure(error);
        }
    }

    private IOException Failure(int error) => new(
        $"Can't {(CanRead ? "read standard input" : "write to standard output")}: {Marshal.GetPInvokeErrorMessage(error)}", error);

    [LibraryImport("libc", SetLastError = true)]
    private static partial nint read(int descriptor, Span<byte> buffer, nint count);

    [LibraryImport("libc", SetLastError = true)]
    private static partial nint write(int descriptor, ReadOnlySpan<byte> bytes, nint count);

    [LibraryImport("libc")]
    private static partial int poll(ref PollRequest request, nuint count, int timeoutMs);

    [LibraryImport("kernel32")]
    private static partial nint GetStdHandle(int which);

    [LibraryImport("kernel32", SetLastError = true)]
    [return: MarshalAs(UnmanagedType.Bool)]
    private static partial bool WriteFile(nint handle, ReadOnlySpan<byte> bytes, int count, out int written, nint overlapped);

    [StructLayout(LayoutKind.Sequential)]
    private readonly record struct PollRequest(int Descriptor, short Wanted, short Happened = 0);
}
