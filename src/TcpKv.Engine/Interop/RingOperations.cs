using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>The operations that the engine queues on a <see cref="Ring"/>. Each completion carries the token given here.</summary>
internal static class RingOperations
{
    private const ushort AcceptMultishot = 1;
    private const ushort ReceiveMultishot = 2;
    private const uint PollMultishot = 1;

    public static void Accept(this Ring ring, int listener, bool multishot, ulong token)
    {
        ref Submission entry = ref ring.Queue(RingOpcode.Accept, listener, token);
        entry.CallFlags = Libc.CloseOnExec;
        entry.OperationOptions = multishot ? AcceptMultishot : default;
    }

    /// <summary>Receives into one of the <see cref="ProvidedBuffers"/>, which the kernel picks only once there is data.</summary>
    /// <remarks>With <paramref name="multishotBytes"/> above 0, it goes on receiving until it has passed that many bytes.</remarks>
    public static void Receive(this Ring ring, int socket, int multishotBytes, ulong token)
    {
        ref Submission entry = ref ring.Queue(RingOpcode.Receive, socket, token);
        entry.Options = SubmissionOptions.SelectBuffer;
        (entry.OperationOptions, entry.TotalLength) = (multishotBytes > 0 ? ReceiveMultishot : default, (uint)multishotBytes);
    }

    /// <summary>Receives once, and fills no more of the buffer than this.</summary>
    public static void ReceiveAtMost(this Ring ring, int socket, int maxBytes, ulong token)
    {
        ref Submission entry = ref ring.Queue(RingOpcode.Receive, socket, token);
        entry.Options = SubmissionOptions.SelectBuffer;
        entry.Length = (uint)maxBytes;
    }

    /// <summary>
    /// Sends from a pinned array. A quiet send never waits, and posts a completion only if it falls short:
    /// silence after the next <see cref="Ring.Enter"/> means that the socket took it all.
    /// </summary>
    public static void Send(this Ring ring, int socket, ArraySegment<byte> pinned, bool isQuiet, bool isLast, ulong token)
    {
        ref Submission entry = ref ring.Queue(RingOpcode.Send, socket, token);
        entry.Address = (ulong)Marshal.UnsafeAddrOfPinnedArrayElement(pinned.Array!, pinned.Offset);
        entry.Length = (uint)pinned.Count;
        entry.CallFlags = LinuxSocket.NoSignal | (isQuiet ? LinuxSocket.DontWait | LinuxSocket.WaitAll : 0) | (isLast ? LinuxSocket.More : 0);
        entry.Options = isQuiet ? SubmissionOptions.SkipSuccess : SubmissionOptions.None;
    }

    /// <summary>Completes each time that the descriptor is signalled.</summary>
    public static void Watch(this Ring ring, int descriptor, ulong token)
    {
        ref Submission entry = ref ring.Queue(RingOpcode.Poll, descriptor, token);
        (entry.Length, entry.CallFlags) = (PollMultishot, (int)EpollEvents.In);
    }

    /// <summary>Completes once, when the descriptor is readable.</summary>
    public static void WatchOnce(this Ring ring, int descriptor, ulong token) =>
        ring.Queue(RingOpcode.Poll, descriptor, token).CallFlags = (int)EpollEvents.In;

    /// <summary>The operation still posts its last completion. If it had already ended, this posts one with token 0.</summary>
    public static void Cancel(this Ring ring, ulong token)
    {
        ref Submission entry = ref ring.Queue(RingOpcode.Cancel, -1, 0);
        (entry.Address, entry.Options) = (token, SubmissionOptions.SkipSuccess);
    }

    public static void Close(this Ring ring, int descriptor) =>
        ring.Queue(RingOpcode.Close, descriptor, 0).Options = SubmissionOptions.SkipSuccess;
}
