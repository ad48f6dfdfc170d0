package ext4

// EachFreeRun calls use with runs of blocks that hold nothing of the file system. It leaves out the
// groups that were never used. It finds no run if the journal is not empty, since the bitmaps on
// the disk may then be out of date.
func (fs *FS) EachFreeRun(use func(first, count int64) error) error {
	const blocksUninitialised = 0x2
	if fs.needsRecovery {
		return nil
	}
	for group := range min(fs.groupCount, uint32(fs.volume.Pages()/blocksPerGroup)) {
		descriptor, err := fs.descriptor(group)
		if err != nil {
			return err
		}
		if le.Uint16(descriptor[bgFlags:])&blocksUninitialised != 0 {
			continue
		}
		bitmap, err := fs.block(join48(le.Uint16(descriptor[bgBlockBitmapHi:]), le.Uint32(descriptor[bgBlockBitmapLo:])))
		if err != nil {
			return err
		}
		if err := eachClearRun(bitmap, int64(group)*blocksPerGroup, use); err != nil {
			return err
		}
	}
	return nil
}

// eachClearRun calls use for each run of zeros in a group's bitmap, whose first bit stands for the block base.
func eachClearRun(bitmap []byte, base int64, use func(first, count int64) error) error {
	var runStart int64
	for bit := range int64(blocksPerGroup + 1) {
		if bit < blocksPerGroup && bitmap[bit/8]&(1<<(bit%8)) == 0 {
			continue
		}
		if bit > runStart {
			if err := use(base+runStart, bit-runStart); err != nil {
				return err
			}
		}
		runStart = bit + 1
	}
	return nil
}
